//! The nodes behind a join of two tables by a foreign key.
//!
//! ```text
//! left → refer ─┬─ the row, by its own key ──────────────────┬─→ join
//!               └─ a question, by the foreign key → referrers ┘ the answer
//! right ──────────────────────────────────────────────↗
//! ```

use brooklet_record::fields::Field;

use crate::builder::{Builder, Owner};
use crate::definition::{JoinKind, Step};
use crate::flow::{Arrival, Flow, KeyShape, Meaning};
use crate::{Operation, RowGuard};

impl Builder<'_> {
    pub(crate) fn foreign_key_join(
        &mut self,
        step: &Step,
        field: &Field,
        left: Flow,
        right: Flow,
    ) -> Option<Flow> {
        let owner = Owner::from(step);
        let kind = self.check_foreign_key(step, &left, &right)?;
        let with_key = match (right.key_shape, field.part_count()) {
            (KeyShape::PrimaryKey, 1) => Some(KeyShape::only_column()),
            (KeyShape::PrimaryKey, _) => {
                return self.refuse(owner, "with", KeyShape::SEVERAL_COLUMNS);
            }
            (KeyShape::Fields(parts), own) if parts != own => {
                let message = format!("it has {own} fields, and the key of \"with\" has {parts}");
                return self.refuse(owner, "foreign_key", format!("foreign_key: {message}"));
            }
            _ => None,
        };
        let right = self.keyed(step, "with_key", right, with_key)?;

        let left = self.rows_in_place(owner, left);
        let rows = self.then(owner, "refer", left, Operation::Refer { field: field.clone() });
        self.guard(&rows, &RowGuard::Drops);

        let mut questions = Flow { meaning: Meaning::Stream, ..rows.clone().rekeyed() };
        questions.outlets.iter_mut().for_each(|outlet| outlet.input.output = 1);
        let (sides, name) = ([questions, right], format!("{}/referrers", step.name));
        let flow = self.gather(
            Owner { name: &name, ..owner },
            &name.replace('/', "."),
            Flow::merge(&sides),
            false,
        );
        let flow = self.arrange(step, &sides, flow)?;
        let answers = self.then(owner, "referrers", flow, Operation::Referrers).rekeyed();

        let key_shape = rows.key_shape;
        let flow = self.gather(owner, &step.name, Flow::merge(&[rows, answers]), false);
        let flow = self.then(owner, "join", flow, Operation::ForeignKeyJoin { kind });
        Some(Flow { key_shape, arrival: Arrival::InOrder, windowed: false, ..flow })
    }

    fn check_foreign_key(&mut self, step: &Step, left: &Flow, right: &Flow) -> Option<JoinKind> {
        let others = ["key", "with_key", "global", "within", "before", "after", "ordered", "ttl"];
        let (key, message) = match others.into_iter().find(|key| step.location.has(key)) {
            Some(key) => (key, format!("{key:?} has no meaning beside \"foreign_key\"")),
            None if !left.is_table() || !right.is_table() => (
                "foreign_key",
                "\"foreign_key\" joins two tables; a stream is looked up by its \"key\"".into(),
            ),
            None if step.kind == Some(JoinKind::Outer) => {
                ("kind", "a join by a foreign key is \"inner\" or \"left\"".into())
            }
            None => return Some(step.kind.unwrap_or(JoinKind::Inner)),
        };
        self.refuse(step.into(), key, message)
    }
}
