//! The nodes behind the joins by a key.

use crate::builder::{Builder, Owner};
use crate::definition::{JoinKind, Rekey, Step};
use crate::flow::{Arrival, Flow, KeyShape, Meaning};
use crate::loading::LookupInputs;
use crate::{Call, Operation};

impl Builder<'_> {
    pub(crate) fn join(
        &mut self,
        step: &Step,
        from: &[Flow],
        with: Flow,
        (function, condition): (usize, Option<usize>),
    ) -> Option<Flow> {
        let from = self.merged(step, from)?;
        let pairs = match &step.foreign_key {
            Some(field) => self.foreign_key_join(step, field, from, with),
            None => self.pairs(step, from, with),
        }?;
        let pairs = self.filtered(step, "where", pairs, condition);
        self.call(step, "call", pairs, function, Call::Join)
    }

    fn pairs(&mut self, step: &Step, from: Flow, with: Flow) -> Option<Flow> {
        let owner = Owner::from(step);
        let with_key = step
            .with_key
            .clone()
            .map(Rekey::Field)
            .or(step.key.clone().filter(|key| *key == Rekey::Global));
        let (left, right) = self.keyed_sides(step, from, (with, with_key))?;
        if let Some(key) =
            ["within", "before", "after"].into_iter().find(|key| step.location.has(key))
            && right.is_table()
        {
            return self.refuse(
                owner,
                key,
                format!("{key:?} is for a join of two streams, and \"with\" is a table"),
            );
        }
        let kind = step.kind.unwrap_or(JoinKind::Inner);
        let is_lookup = !left.is_table() && right.is_table();
        let stays = right.broadcast || Flow::merge(&[left.clone(), right.clone()]).partitioned;
        let arrival = match (is_lookup, stays) {
            (true, true) => left.arrival,
            (true, false) => Arrival::Shuffled,
            (false, _) => Arrival::InOrder,
        };
        let is_replicated = is_lookup && right.broadcast && !step.ordered;
        let (flow, operation, meaning) = match (left.is_table(), right.is_table()) {
            (false, false) => {
                let (flow, operation) = self.stream_join(step, [left, right], kind)?;
                (flow, operation, Meaning::Stream)
            }
            (false, true) => {
                let operation = Operation::Lookup { kind, broadcast: right.broadcast };
                (self.lookup(step, left, right)?, operation, Meaning::Stream)
            }
            (true, true) => {
                (self.meet(step, &[left, right])?, Operation::TableJoin { kind }, Meaning::Table)
            }
            (true, false) => {
                return self.refuse(owner, "with", "to look a stream up in a table, put the stream in \"from\" and the table in \"with\"");
            }
        };
        let flow = Flow {
            meaning,
            arrival,
            windowed: false,
            broadcast: false,
            ..self.then(owner, "join", flow, operation)
        };
        let nodes = self.stages.iter_mut().flat_map(|stage| &mut stage.nodes);
        for node in nodes.filter(|node| is_replicated && node.step == step.name) {
            node.is_replicated = node.operation.state_kind().is_some();
        }
        Some(flow)
    }

    /// A field's value would never equal Debezium's object of key columns, so that is opened.
    fn keyed_sides(
        &mut self,
        step: &Step,
        from: Flow,
        (with, mut with_key): (Flow, Option<Rekey>),
    ) -> Option<(Flow, Flow)> {
        use KeyShape::{Fields, PrimaryKey};
        let only_column = Some(KeyShape::only_column());
        let left = match [
            from.key_shape.after(step.key.as_ref()),
            with.key_shape.after(with_key.as_ref()),
        ] {
            [PrimaryKey, Fields(1)] => self.keyed(step, "key", from, only_column),
            [Fields(1), PrimaryKey] => {
                with_key = only_column;
                self.keyed_input(step, from)
            }
            [PrimaryKey, Fields(_)] | [Fields(_), PrimaryKey] => {
                return self.refuse(step.into(), "with", KeyShape::SEVERAL_COLUMNS);
            }
            _ => self.keyed_input(step, from),
        };
        left.zip(self.keyed(step, "with_key", with, with_key))
    }

    fn stream_join(
        &mut self,
        step: &Step,
        sides: [Flow; 2],
        kind: JoinKind,
    ) -> Option<(Flow, Operation)> {
        let flow = self.meet(step, &sides)?;
        let in_time = self.depend_on_time(step, &flow, "a join of streams");
        if !["within", "before", "after"].iter().any(|key| step.location.has(key)) {
            let message = "a join of two streams needs \"within\", or \"before\" and \"after\": how far apart partners may be";
            return self.refuse(step.into(), "join", message);
        }
        if step.ttl.is_some() {
            return self.refuse(
                step.into(),
                "ttl",
                "a join of streams forgets each record when its wait ends; remove \"ttl\"",
            );
        }
        let (before, after) = (step.before.unwrap_or_default(), step.after.unwrap_or_default());
        in_time.map(|()| (flow, Operation::StreamJoin { kind, before, after }))
    }

    fn lookup(&mut self, step: &Step, stream: Flow, table: Flow) -> Option<Flow> {
        if !step.location.has("kind") || step.kind == Some(JoinKind::Outer) {
            let message = "a lookup needs kind = \"inner\", which drops a record with no row, or \"left\", which keeps it";
            return self.refuse(step.into(), "kind", message);
        }
        if step.ordered {
            return self.meet(step, &[stream, table]);
        }
        let (streams, table_stages) = (stream.clocks.clone(), table.stages());
        let table = table.holding_no_watermark();
        let flow = match table.broadcast {
            true => self.broadcast(step, stream, table),
            false => self.meet(step, &[stream, table]),
        }?;
        self.lookups.push(LookupInputs { streams, table: table_stages, stages: flow.stages() });
        Some(flow)
    }

    /// Sends all of `table` to every task where `stream` comes out.
    fn broadcast(&mut self, step: &Step, stream: Flow, table: Flow) -> Option<Flow> {
        let mut copies = Flow { outlets: Vec::new(), placed_in: Vec::new(), ..table.clone() };
        for stage in stream.stages() {
            copies.outlets.push(self.send(step.into(), &table, stage, true));
        }
        let flow = Flow::merge(&[stream.clone(), copies.holding_no_watermark()]);
        let flow = Flow { partitioned: stream.partitioned, ..flow };
        self.arrange(step, &[stream, table], flow)
    }
}
