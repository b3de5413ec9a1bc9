//! A step's `where` and `select`, each of which the plan has as a function.

use brooklet_sql::{Clause, Grouping, Query, Setting};

use crate::builder::Builder;
use crate::definition::{Action, FunctionName, Rekey, Step, Window};
use crate::flow::Flow;
use crate::{Call, FunctionInfo, FunctionUse, Kind, Operation, SqlUse};

impl Builder<'_> {
    /// The clause that stands in the place of a function. `from` is none after a mistake there.
    pub(crate) fn main_clause(
        &mut self,
        step: &Step,
        kind: Kind,
        from: Option<&[Flow]>,
        window: Option<Window>,
    ) -> Option<(usize, Query)> {
        let grouping = (kind == Kind::Aggregate).then(|| Grouping {
            key_fields: self.key_fields(step),
            over_table: from.is_some_and(|from| from.iter().any(Flow::is_table)),
            can_keep_values_apart: matches!(
                window,
                None | Some(Window::Tumbling { .. } | Window::Calendar { .. })
            ),
        });
        let setting = Setting {
            has_window: if grouping.is_some() {
                step.location.has("window")
            } else {
                is_windowed(step, from)
            },
            grouping,
            sides: sides_of(step),
        };
        self.clause(step, kind, setting)
    }

    /// The `where` that stands before a function or a `select`; none if there is no such clause.
    pub(crate) fn condition(
        &mut self,
        step: &Step,
        from: Option<&[Flow]>,
        select: Option<&Query>,
    ) -> Option<Option<usize>> {
        if step.condition.is_none() || matches!(step.action, Some(Action::Sql(Kind::Filter))) {
            return Some(None);
        }
        let setting =
            Setting { sides: sides_of(step), has_window: is_windowed(step, from), grouping: None };
        let (function, condition) = self.clause(step, Kind::Filter, setting)?;
        if let Some(select) = select {
            self.check_condition(step, &condition, select);
        }
        Some(Some(function))
    }

    pub(crate) fn filtered(
        &mut self,
        step: &Step,
        role: &str,
        flow: Flow,
        condition: Option<usize>,
    ) -> Flow {
        let Some(function) = condition else { return flow };
        let operation = Operation::Call { function, call: Call::Where, table: flow.is_table() };
        self.then(step.into(), role, flow, operation)
    }

    fn clause(&mut self, step: &Step, kind: Kind, setting: Setting) -> Option<(usize, Query)> {
        let is_condition = kind == Kind::Filter;
        let (key, text) =
            if is_condition { ("where", &step.condition) } else { ("select", &step.select) };
        let clause = Clause { text: text.clone()?, is_condition, setting };
        let query = clause.compile();
        let query = query
            .map_err(|mistake| step.location.report_in_text(&mut self.problems, key, mistake))
            .ok()?;
        let keeps_values_apart = query.keeps_values_apart();
        let info = FunctionInfo {
            name: key.into(),
            kind,
            parameters: Vec::new(),
            state_parameters: Vec::new(),
            outputs: Vec::new(),
            gives_many: false,
            changes_keys: false,
            reads_metadata: true,
            merges: kind == Kind::Aggregate && !keeps_values_apart,
            // A set of values could outgrow the limit on state, which must fail single records.
            merges_in_any_order: kind == Kind::Aggregate && !query.keeps_values(),
            retracts: kind == Kind::Aggregate,
        };
        let (fields, aggregates) = (
            query.fields().map(Into::into).collect(),
            query.aggregates().map(Into::into).collect(),
        );
        self.functions.push(FunctionUse {
            step: step.name.clone(),
            name: FunctionName { module: "sql".into(), function: key.into(), version: None },
            info,
            params: serde_json::json!({}),
            inputs: Vec::new(),
            limits: self.pipeline.limits,
            sql: Some(SqlUse { clause, fields, aggregates, keeps_values_apart }),
        });
        Some((self.functions.len() - 1, query))
    }

    /// Its own, or else those by which its only source is keyed.
    fn key_fields(&self, step: &Step) -> Vec<String> {
        let field = match (&step.key, &step.from[..]) {
            (Some(Rekey::Field(field)), _) => Some(field),
            (None, [only]) => self
                .pipeline
                .sources
                .iter()
                .find(|it| it.name == *only)
                .and_then(|it| it.key.as_ref()),
            _ => None,
        };
        field.into_iter().flat_map(|field| field.value_names()).map(Into::into).collect()
    }

    /// DuckDB lets a `where` name a column of the `select`. Here that would be null, and drop all.
    fn check_condition(&mut self, step: &Step, condition: &Query, select: &Query) {
        let is_made = |name: &&str| {
            select.columns().any(|it| it == *name) && select.fields().all(|it| it != *name)
        };
        if let Some(name) = condition.fields().find(is_made) {
            let input = step.from.first().map_or("", String::as_str);
            let message = format!(
                "\"where\" sees the input, and {name:?} is made by \"select\"; test it in a later step, or \
                 write {input}.{name} if the input has such a field too"
            );
            self.refuse::<()>(step.into(), "where", message);
        }
    }
}

fn sides_of(step: &Step) -> Vec<Vec<String>> {
    [step.from.clone()].into_iter().chain(step.with.clone().map(|with| vec![with])).collect()
}

fn is_windowed(step: &Step, from: Option<&[Flow]>) -> bool {
    step.with.is_none() && from.is_some_and(|from| from.iter().all(|flow| flow.windowed))
}
