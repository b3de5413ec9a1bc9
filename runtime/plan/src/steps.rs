//! The nodes behind maps, filters, processes and sinks, and what all keyed steps share.

use crate::builder::{Builder, Owner};
use crate::definition::{Action, Rekey, Step, Subscription};
use crate::flow::{Arrival, Flow, Meaning};
use crate::{Call, KeyCheck, Kind, NullKey, Operation, RowGuard};

const TABLE_KEY: &str =
    "a table changes its key only through an aggregate, which can retract the old row";

fn sides_where(sides: &[Flow], test: fn(&Flow) -> bool) -> Vec<u16> {
    (0..).zip(sides).filter(|(_, side)| test(side)).map(|(index, _)| index).collect()
}

impl Builder<'_> {
    pub(crate) fn step(&mut self, step: &Step) -> Option<Flow> {
        let owner = Owner::from(step);
        let from = self.inputs(owner, "from", &step.from);
        let with = self.inputs(owner, "with", step.with.as_slice()).map(|with| Flow::merge(&with));
        let window = self.window(step);
        let Some(kind) = step.action.as_ref()?.kind() else {
            return self.table(step, from?);
        };
        let (function, select) = if let Some(Action::Call(_, name)) = &step.action {
            let inputs = match kind {
                Kind::Join => vec![step.from.join(", "), step.with.clone().unwrap_or_default()],
                _ => step.from.clone(),
            };
            (self.function(owner, kind.name(), kind, name, &step.params, inputs), None)
        } else {
            self.main_clause(step, kind, from.as_deref(), window.flatten()).unzip()
        };
        // After the function, which is the one that is found by its step's name.
        let condition = self.condition(step, from.as_deref(), select.as_ref());
        if kind == Kind::Join && !step.location.has("with") {
            return self.refuse(owner, "join", "a join needs \"with\", its other side");
        }
        let (mut from, function, condition) = (from?, function?, condition?);
        if kind != Kind::Join {
            let filter =
                |(index, flow)| self.filtered(step, &format!("where/{index}"), flow, condition);
            from = from.into_iter().enumerate().map(filter).collect();
        }
        match kind {
            Kind::Map | Kind::Filter => self.transform(step, &from, function),
            Kind::Aggregate => self.aggregate(step, &from, function, window?),
            Kind::Join => self.join(step, &from, with?, (function, condition)),
            Kind::Process => self.process(step, from, function),
        }
    }

    /// The inputs of a step that treats them alike.
    pub(crate) fn merged(&mut self, step: &Step, from: &[Flow]) -> Option<Flow> {
        if from.len() > 1 && from.iter().any(Flow::is_table) {
            let message = "a table cannot be merged with other inputs; join them, or read them in a process step";
            return self.refuse(step.into(), "from", message);
        }
        Some(Flow::merge(from))
    }

    fn transform(&mut self, step: &Step, from: &[Flow], function: usize) -> Option<Flow> {
        let mut flow = self.merged(step, from)?;
        if step.key.is_some() {
            flow = self.keyed(step, "key", flow, step.key.clone())?;
        }
        self.call(step, "call", flow, function, Call::Transform)
    }

    /// Adds the call that gives a step's records.
    pub(crate) fn call(
        &mut self,
        step: &Step,
        role: &str,
        mut flow: Flow,
        function: usize,
        call: Call,
    ) -> Option<Flow> {
        let used = &self.functions[function];
        if flow.is_table() && used.info.changes_keys {
            let message = format!("{} may change keys, and {TABLE_KEY}", used.name);
            return self.refuse(step.into(), used.info.kind.name(), message);
        }
        if flow.is_table() && used.info.gives_many {
            flow.meaning = Meaning::Stream;
        }
        if used.info.changes_keys {
            flow = flow.rekeyed();
        }
        let table = flow.is_table();
        Some(self.then(step.into(), role, flow, Operation::Call { function, call, table }))
    }

    /// Sets or checks the key of one input of a step. `key` is the setting that asks for it.
    pub(crate) fn keyed(
        &mut self,
        step: &Step,
        key: &str,
        flow: Flow,
        rekey: Option<Rekey>,
    ) -> Option<Flow> {
        if rekey.as_ref().is_some_and(|rekey| flow.is_table() && !flow.keeps_rows_under(rekey)) {
            return self.refuse(step.into(), key, TABLE_KEY);
        }
        let (skips_nulls, stateless) = match step.call_kind() {
            Some(kind) => (
                !flow.is_table() && matches!(kind, Kind::Aggregate | Kind::Join),
                matches!(kind, Kind::Map | Kind::Filter),
            ),
            _ => (false, false),
        };
        if flow.meaning >= Meaning::WindowUpdates && !stateless {
            let message =
                "a window's updates may feed only maps, filters and sinks; read its final results";
            return self.refuse(step.into(), "from", message);
        }
        let key_shape = flow.key_shape.after(rekey.as_ref());
        let flow = Flow { key_shape, ..if rekey.is_some() { flow.rekeyed() } else { flow } };
        let null_key = match step.kind {
            _ if step.with.is_none() || flow.is_table() => NullKey::Fails,
            Some(kind) if kind.keeps(u16::from(key == "with_key")) => NullKey::Passes,
            _ => NullKey::Skipped,
        };
        let makes_rows = matches!(step.action, Some(Action::Table));
        let check = KeyCheck { rekey, skips_nulls, null_key, makes_rows };
        Some(self.then(step.into(), key, flow, Operation::Key(check)))
    }

    /// Brings the keyed `sides` of a step together in one task: in order if the step asks for
    /// that, and without the stale rows of tables whose rows took different ways.
    pub(crate) fn meet(&mut self, step: &Step, sides: &[Flow]) -> Option<Flow> {
        let flow = Flow::merge(sides);
        let flow = self.gather(step.into(), &step.name, flow, step.key == Some(Rekey::Global));
        self.arrange(step, sides, flow)
    }

    pub(crate) fn arrange(&mut self, step: &Step, sides: &[Flow], mut flow: Flow) -> Option<Flow> {
        let ranked = sides_where(sides, Flow::needs_ranking);
        if step.ttl.is_some() {
            self.share_clocks(&flow);
        }
        if step.ordered {
            self.depend_on_time(step, &flow, "an ordered step")?;
            let (table_sides, ranked_sides) = (sides_where(sides, Flow::is_table), ranked.clone());
            let order = Operation::Order { table_sides, ranked_sides };
            flow = self.then(step.into(), "order", flow, order);
            flow.grace = brooklet_record::time::Span::ZERO;
        }
        if !ranked.is_empty() {
            let ordered_sides =
                sides_where(sides, |side| side.needs_ranking() && side.keeps_partition_order());
            let latest = Operation::Latest { sides: ranked, ordered_sides };
            flow = self.then(step.into(), "latest", flow, latest);
            flow.arrival = Arrival::InOrder;
        }
        Some(flow)
    }

    /// Checks the input of a step that can find a record late.
    pub(crate) fn depend_on_time(&mut self, step: &Step, flow: &Flow, what: &str) -> Option<()> {
        self.share_clocks(flow);
        for index in &flow.clocks {
            let source = &self.pipeline.sources[*index];
            if !source.location.has("grace") {
                let message = format!(
                    "it feeds {what}, so it needs \"grace\": how far out of order its records may come, such as \"2s\""
                );
                source.location.report(&mut self.problems, "", message);
            }
            for node in &mut self.stages[*index].nodes {
                if let Operation::Source { needs_time, .. } = &mut node.operation {
                    *needs_time = true;
                }
            }
        }
        match &flow.behind_watermark {
            Some((_, true)) if step.clock_by_key && !step.ordered => Some(()),
            Some((earlier, _)) => {
                let message = format!(
                    "{earlier:?} has clock = \"key\", so its results are behind the watermark and would be late in \
                     {what}; only a window with clock = \"key\" on the same key can follow it"
                );
                self.refuse(step.into(), "from", message)
            }
            None => Some(()),
        }
    }

    /// Notes that some step waits for the lowest clock among these sources.
    fn share_clocks(&mut self, flow: &Flow) {
        let mut peers = flow.clocks.clone();
        peers.extend(flow.clocks.iter().flat_map(|source| &self.stages[*source].clock_peers));
        for source in &peers {
            self.stages[*source].clock_peers = peers.iter().copied().collect();
        }
    }

    fn process(&mut self, step: &Step, from: Vec<Flow>, function: usize) -> Option<Flow> {
        let mut sides = Vec::new();
        for (flow, name) in from.into_iter().zip(&step.from) {
            // `key` is for the streams: a table beside them is already under the key that it has.
            let rekey = step.key.clone().filter(|_| !flow.is_table());
            sides.push(match step.from.len() {
                1 => self.keyed_input(step, flow)?,
                _ => self.keyed(step, &format!("key/{name}"), flow, rekey)?,
            });
        }
        let flow = self.meet(step, &sides)?;
        self.share_clocks(&flow);
        let flow = self.then(step.into(), "process", flow, Operation::Process { function });
        if let tables @ [_, ..] = &sides_where(&sides, Flow::is_table)[..] {
            self.guard(&flow, &RowGuard::DropsOn(tables.into()));
        }
        let flow =
            Flow { meaning: Meaning::Stream, windowed: false, arrival: Arrival::InOrder, ..flow };
        Some(if self.functions[function].info.changes_keys { flow.rekeyed() } else { flow })
    }

    pub(crate) fn sink(&mut self, index: usize) -> Option<Flow> {
        let sink = &self.pipeline.sinks[index];
        let owner = Owner { name: &sink.name, location: &sink.location, on_error: None, ttl: None };
        let reads_it = |subscription: &Subscription| matches!(subscription, Subscription::Topic(topic) if *topic == sink.topic && !topic.is_empty());
        if let Some(source) =
            self.pipeline.sources.iter().find(|source| reads_it(&source.subscription))
        {
            let message = format!(
                "source {:?} reads this topic, so records would go round for ever",
                source.name
            );
            self.refuse::<()>(owner, "topic", message);
        }
        let from = self.inputs(owner, "from", &sink.from)?;
        let settle =
            |(flow, name): (Flow, &String)| self.settle(owner, &format!("from-{name}"), flow);
        let flow = Flow::merge(&from.into_iter().zip(&sink.from).map(settle).collect::<Vec<_>>());
        if sink.window_key && !flow.windowed {
            return self.refuse(
                owner,
                "window_key",
                "\"window_key\" needs records that come from a window",
            );
        }
        if flow.meaning == Meaning::SessionUpdates && !sink.window_key {
            let message = "a session's updates need window_key = true, or deleting a merged session would delete its key";
            return self.refuse(owner, "from", message);
        }
        Some(self.then(owner, "sink", flow, Operation::Sink { sink: index }))
    }
}
