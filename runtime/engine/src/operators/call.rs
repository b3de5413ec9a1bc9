//! A function call that needs no state: a map, a filter, an aggregate's finish or a join's pairing.
//!
//! The last two are apart from the operators that keep the windows and the waiting records, so
//! that a crash in a user's code never finds that state half changed.

use brooklet_plan::Call;
use brooklet_record::batch::{Batch, Row};

use super::{Context, Operator, Stop};
use crate::function::Outputs;

pub(super) struct Caller {
    pub(super) call: Call,
    /// Its outputs that are read as tables, where a row that gives nothing is a delete.
    pub(super) tables: Vec<u16>,
}

impl Caller {
    /// What the function gave for `index` among its outputs.
    fn output<'a>(&self, outputs: &'a Outputs, index: usize, called: &'a Batch) -> Row<'a> {
        match self.call {
            Call::Where => Row {
                partner: called.row(outputs.parents[index] as usize).partner,
                ..outputs.row(index, called)
            },
            _ => outputs.row(index, called),
        }
    }

    /// A deleted session or joined row has nothing to finish or combine.
    fn is_delete(&self, row: &Row<'_>) -> bool {
        matches!(self.call, Call::Finish | Call::Join)
            && row.value.is_none()
            && row.partner.is_none()
    }
}

impl Operator for Caller {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let has_deletes = matches!(self.call, Call::Finish | Call::Join)
            && input.rows().any(|row| self.is_delete(&row));
        let without_deletes: Option<Batch> =
            has_deletes.then(|| input.rows().filter(|row| !self.is_delete(row)).collect());
        let called = without_deletes.as_ref().unwrap_or(input);
        if called.is_empty() {
            return Ok(cx.pass_on(input));
        }
        let mut outputs = cx.call(self.call, called)?;
        let mut failures = std::mem::take(&mut outputs.failures);
        failures.sort_by_key(|failure| failure.index);
        failures.dedup_by_key(|failure| failure.index);
        let mut failures = failures.into_iter().peekable();

        cx.given = Batch::sized_like(called);
        let (mut parent, mut next) = (0, 0);
        for index in 0..input.len() {
            if has_deletes && self.is_delete(&input.row(index)) {
                cx.given.push(input.row(index));
                continue;
            }
            let own =
                next..next + outputs.parents[next..].iter().take_while(|of| **of == parent).count();
            if let Some(failure) = failures.next_if(|failure| failure.index == parent) {
                cx.fail(index, &input.row(index), failure.message);
            } else if !self.tables.is_empty() {
                // A row that moves to another output leaves the table that it was in.
                let kept = own.clone().next().map(|own| self.output(&outputs, own, called));
                for &output in &self.tables {
                    let mut row = kept
                        .filter(|row| {
                            row.stamp.output == output && row.value.or(row.partner).is_some()
                        })
                        .unwrap_or(Row { value: None, partner: None, ..input.row(index) });
                    row.stamp.output = output;
                    cx.given.push(row);
                }
            } else {
                own.clone().for_each(|own| cx.given.push(self.output(&outputs, own, called)));
            }
            (parent, next) = (parent + 1, own.end);
        }
        Ok(input.len())
    }
}
