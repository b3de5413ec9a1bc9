//! The nodes behind an aggregate.

use brooklet_record::limits::HOPS_WITHOUT_PANES;
use brooklet_record::time::Span;

use crate::builder::{Builder, Owner};
use crate::definition::{Step, Window, WindowUse};
use crate::flow::{Arrival, Flow, Meaning};
use crate::{Aggregation, Call, Operation};

impl Builder<'_> {
    /// The step's window, if it has one; none at all if it has a wrong one.
    pub(crate) fn window(&mut self, step: &Step) -> Option<Option<Window>> {
        match &step.window {
            None => (!step.location.has("window")).then_some(None),
            Some(WindowUse::Inline(window)) => Some(Some(*window)),
            Some(WindowUse::Registered(name)) => match self.registry.window(name) {
                Ok(window) => Some(Some(window)),
                Err(problem) => self.refuse(step.into(), "window", problem),
            },
        }
    }

    pub(crate) fn aggregate(
        &mut self,
        step: &Step,
        from: &[Flow],
        function: usize,
        window: Option<Window>,
    ) -> Option<Flow> {
        let flow = self.merged(step, from)?;
        let over_table = flow.is_table();
        let flow = if over_table {
            let changes = self.changes(step, flow, function, window)?;
            self.keyed(step, "key", changes, step.key.clone())?
        } else {
            self.keyed_input(step, flow)?
        };
        let senders = if flow.partitioned { Default::default() } else { flow.stages() };
        let mut flow = self.meet(step, &[flow])?;
        let sql = self.functions[function].sql.as_ref();
        let mut aggregation = Aggregation {
            function,
            window,
            uses_panes: false,
            updates: true,
            over_table,
            keeps_values_apart: sql.is_some_and(|sql| sql.keeps_values_apart),
            key_grace: None,
        };
        if let Some(window) = window {
            let in_time = self.depend_on_time(step, &flow, "a window");
            aggregation.uses_panes = self.uses_panes(step, function, window)?;
            aggregation.updates = step.emit_updates;
            aggregation.key_grace = step.clock_by_key.then_some(flow.grace);
            in_time?;
            flow.grace = Span::ZERO;
        } else if step.clock_by_key {
            return self.refuse(step.into(), "clock", "clock = \"key\" needs a window");
        } else if step.location.has("emit") && !step.emit_updates {
            return self.refuse(
                step.into(),
                "emit",
                "with no window a result is never final; add a window, or remove \"emit\"",
            );
        }
        if self.may_fold_early(step, aggregation) {
            for stage in senders {
                let last = self.stages[stage].nodes.last_mut().map(|node| &mut node.operation);
                if let Some(Operation::Send { folds_for, .. }) = last {
                    *folds_for = Some(aggregation);
                }
            }
        }
        flow.meaning = match window {
            None => Meaning::Table,
            Some(_) if !step.emit_updates => Meaning::Stream,
            Some(Window::Session { .. }) => Meaning::SessionUpdates,
            Some(_) => Meaning::WindowUpdates,
        };
        (flow.windowed, flow.arrival) = (window.is_some(), Arrival::InOrder);
        if step.clock_by_key {
            flow.behind_watermark = Some((step.name.clone(), true));
        }
        let flow = self.then(step.into(), "aggregate", flow, Operation::Aggregate(aggregation));
        self.call(step, "finish", flow, function, Call::Finish)
    }

    /// Whether a key's records matter only by their windows, and neither one by one nor in order.
    fn may_fold_early(&self, step: &Step, aggregation: Aggregation) -> bool {
        self.functions[aggregation.function].info.merges_in_any_order
            && !matches!(aggregation.window, Some(Window::Session { .. } | Window::Sliding { .. }))
            && !(aggregation.over_table || step.clock_by_key || step.ordered || step.ttl.is_some())
    }

    /// A table's rows as a stream of retractions and additions.
    fn changes(
        &mut self,
        step: &Step,
        table: Flow,
        function: usize,
        window: Option<Window>,
    ) -> Option<Flow> {
        let owner = Owner::from(step);
        let used = &self.functions[function];
        if window.is_some() {
            return self.refuse(
                owner,
                "window",
                "a window needs a stream, and this step reads a table, whose rows change",
            );
        }
        if !used.info.retracts {
            let message = format!(
                "{} cannot retract, which it must to take a table's old rows back out",
                used.name
            );
            return self.refuse(owner, "aggregate", message);
        }
        if step.ttl.is_some() {
            return self.refuse(
                owner,
                "ttl",
                "a group of a table's rows cannot be forgotten while its rows may be retracted",
            );
        }
        let table = self.rows_in_place(owner, table);
        Some(Flow {
            meaning: Meaning::Stream,
            ..self.then(owner, "changes", table, Operation::Changes)
        })
    }

    fn uses_panes(&mut self, step: &Step, function: usize, window: Window) -> Option<bool> {
        let used = &self.functions[function];
        match window {
            Window::Session { .. } | Window::Sliding { .. } if !used.info.merges => {
                let message = format!(
                    "session and sliding windows need a function that can merge, and {} cannot",
                    used.name
                );
                self.refuse(step.into(), "window", message)
            }
            Window::Hopping { size, every, .. } if used.info.merges && !step.emit_updates => {
                Some(size > every)
            }
            Window::Hopping { size, every, .. } if size.0 / every.0 > HOPS_WITHOUT_PANES.get() => {
                let message = format!(
                    "size ÷ every is {}, past the limit of {HOPS_WITHOUT_PANES} for updates or a function that cannot \
                     merge; lengthen \"every\", or raise {}",
                    size.0 / every.0,
                    HOPS_WITHOUT_PANES.flag()
                );
                self.refuse(step.into(), "window", message)
            }
            _ => Some(matches!(window, Window::Sliding { .. })),
        }
    }
}
