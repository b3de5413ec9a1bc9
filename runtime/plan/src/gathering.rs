//! Bringing all records of a key into one task.
//!
//! A partition proves nothing about a key: topics grow, and producers hash in different ways. So
//! state is never kept in a source's own stage, and every record is sent to the task that owns its
//! key. That costs little where it is the task of the same number, which has the same worker.

use crate::builder::{Builder, Owner};
use crate::definition::{JoinKind, Rekey, Source, Step};
use crate::flow::{Arrival, Flow, KeyShape, Outlet};
use crate::{Kind, Operation, Sender, id_of};

impl<'a> Builder<'a> {
    /// Notes that state lies where the records of `flow`, which is partitioned, come out.
    pub(crate) fn keep_in_place(&mut self, flow: &Flow) {
        for stage in flow.stages() {
            self.stages[stage].trusts_partitions = self.stages[stage].source.is_some();
        }
    }

    /// Has a source's records go on in its in-place stage.
    pub(crate) fn send_to_owners(&mut self, source: &Source, flow: Flow) -> Flow {
        let broadcast = flow.broadcast;
        let flow = self.repartition(source.into(), &format!("{}.keyed", source.name), flow, false);
        self.stages[flow.outlets[0].stage].is_in_place = true;
        Flow { broadcast, ..flow }
    }

    /// Has a source's changes applied and keyed where all of those with one Kafka key meet.
    pub(crate) fn follow_changes(&mut self, index: usize, flow: Flow) -> Flow {
        let source = &self.pipeline.sources[index];
        let mut flow = Flow { placed_in: Vec::from_iter(flow.stages()), ..flow };
        match self.heritage.is_unplanned {
            true => self.keep_in_place(&flow),
            false => flow = self.send_to_owners(source, flow),
        }
        if source.applies_events() {
            flow =
                self.then(source.into(), "events", flow, Operation::ApplyEvents { source: index });
        }
        if !source.has_keyed_changes() {
            return self.end_step(flow);
        }
        let flow = self.then(
            source.into(),
            "rows",
            flow.rekeyed(),
            Operation::KeyChanges { source: index },
        );
        self.end_step(Flow { arrival: Arrival::Shuffled, key_shape: KeyShape::of(source), ..flow })
    }

    /// Brings all records of each key into one task, in a new stage unless they are.
    pub(crate) fn gather(
        &mut self,
        owner: Owner<'_>,
        name: &str,
        flow: Flow,
        single_task: bool,
    ) -> Flow {
        if !flow.partitioned || (self.heritage.is_unplanned && self.heritage.stages.contains(name))
        {
            return self.repartition(owner, name, flow, single_task);
        }
        self.keep_in_place(&flow);
        flow
    }

    fn repartition(&mut self, owner: Owner<'_>, name: &str, flow: Flow, single_task: bool) -> Flow {
        let stage = self.add_stage(name, None, single_task);
        self.stages[stage].follows.clone_from(&flow.placed_in);
        let (outlets, placed_in) = (vec![self.send(owner, &flow, stage, false)], vec![stage]);
        Flow { outlets, placed_in, partitioned: true, broadcast: false, ..flow }
    }

    /// Sends `flow` to a new inbox in `stage`.
    pub(crate) fn send(
        &mut self,
        owner: Owner<'_>,
        flow: &Flow,
        stage: usize,
        broadcast: bool,
    ) -> Outlet {
        let target = self.stages[stage].name.clone();
        let inbox = id_of(&format!("{}/inbox", owner.name));
        let mut senders = Vec::new();
        for from in flow.stages() {
            let id = id_of(&self.stages[from].name);
            let operation = Operation::Send { id, stage, inbox, broadcast, folds_for: None };
            let sent = self.add_node(
                owner,
                &format!("send/{target}"),
                from,
                operation,
                flow.inputs_in(from),
            );
            senders.push(Sender { stage: from, id, holds_watermark: sent.input.holds_watermark });
        }
        self.add_node(owner, "inbox", stage, Operation::Inbox { senders }, Vec::new())
    }

    /// Gives a step's `from` its key. Steps that re-key one stream alike share a repartition.
    pub(crate) fn keyed_input(&mut self, step: &Step, flow: Flow) -> Option<Flow> {
        let Some(first) = self.first_sharer(step).filter(|_| !flow.is_table()) else {
            return self.keyed(step, "key", flow, step.key.clone());
        };
        if !self.shared.contains_key(&*first.name) {
            let flow = Flow::merge(&[self.keyed(first, "key", flow, first.key.clone())?]);
            // A join has a stage of its own under its name.
            let name =
                format!("{}{}", first.name, if first.with.is_some() { ".keyed" } else { "" });
            let flow =
                self.repartition(first.into(), &name, flow, first.key == Some(Rekey::Global));
            self.shared.insert(&first.name, Flow { arrival: Arrival::Shuffled, ..flow });
        }
        let flow = self.shared[&*first.name].clone();
        if first.name == step.name { Some(flow) } else { self.keyed(step, "key", flow, None) }
    }

    /// The step that re-keys for `step` and others. It is one that skips the fewest records, so
    /// that none is kept from a step which would have taken it.
    fn first_sharer(&self, step: &Step) -> Option<&'a Step> {
        self.sharing_rank(step).filter(|_| !self.heritage.is_unplanned)?;
        let alike = (self.pipeline.steps.iter()).filter(|it| {
            (&it.from, &it.key, it.on_error) == (&step.from, &step.key, step.on_error)
        });
        let sharers = Vec::from_iter(alike.filter_map(|it| Some((self.sharing_rank(it)?, it))));
        let (_, first) = sharers.iter().min_by_key(|(rank, _)| *rank)?;
        (sharers.len() > 1).then_some(first)
    }

    /// Higher for a step that skips more. None for one that needs a repartition of its own, or none.
    fn sharing_rank(&self, step: &Step) -> Option<u8> {
        match (step.call_kind()?, step.key.as_ref()?) {
            _ if step.condition.is_some() && step.with.is_none() => None,
            (Kind::Process, _) if step.from.len() == 1 => Some(0),
            (Kind::Aggregate, _) => Some(1),
            (Kind::Join, Rekey::Field(_)) => {
                // Sides of one source keep its order only if they travel together.
                let other = self.ancestors(step.with.as_slice());
                let is_broadcast = |it: &Source| it.broadcast && other.contains(&*it.name);
                (step.kind.is_none_or(|kind| kind == JoinKind::Inner)
                    && other.is_disjoint(&self.ancestors(&step.from))
                    && !self.pipeline.sources.iter().any(is_broadcast))
                .then_some(2)
            }
            _ => None,
        }
    }
}
