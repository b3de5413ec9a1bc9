//! The nodes that give a table one order of rows.

use std::collections::BTreeSet;

use crate::builder::{Builder, Owner, producer};
use crate::definition::Step;
use crate::flow::{Arrival, Flow, Meaning};
use crate::{KeyCheck, Operation, RowGuard};

impl Builder<'_> {
    pub(crate) fn table(&mut self, step: &Step, from: Vec<Flow>) -> Option<Flow> {
        let flow = self.merged(step, &from)?;
        let flow =
            Flow { meaning: Meaning::Table, ..self.keyed(step, "key", flow, step.key.clone())? };
        if flow.keeps_partition_order() {
            self.guard(&flow, &RowGuard::Drops);
            self.guard_stream_before(&flow);
        } else if !flow.partitioned && self.travels_with_its_stream(step) {
            return Some(flow);
        }
        self.meet(step, &[flow])
    }

    /// Gives a source's table one order of rows, before it is written or regrouped.
    pub(crate) fn settle(&mut self, owner: Owner<'_>, name: &str, flow: Flow) -> Flow {
        if !flow.needs_ranking() {
            return flow;
        }
        let ordered_sides = Vec::from_iter(flow.keeps_partition_order().then_some(0));
        let owner = Owner { name: &format!("{}/{name}", owner.name), ttl: None, ..owner };
        let flow = self.then(owner, "key", flow, Operation::Key(KeyCheck::default()));
        let flow = self.gather(owner, &owner.name.replace('/', "."), Flow::merge(&[flow]), false);
        let latest = Operation::Latest { sides: vec![0], ordered_sides };
        Flow { arrival: Arrival::InOrder, ..self.then(owner, "latest", flow, latest) }
    }

    /// Readies a table for a node that remembers each of its rows, where those come out.
    pub(crate) fn rows_in_place(&mut self, owner: Owner<'_>, table: Flow) -> Flow {
        let table = self.settle(owner, "rows", table);
        let table = self.then(owner, "row-key", table, Operation::Key(KeyCheck::default()));
        self.keep_in_place(&table);
        table
    }

    /// Guards the nodes where `flow` comes out.
    pub(crate) fn guard(&mut self, flow: &Flow, guard: &RowGuard) {
        for outlet in &flow.outlets {
            self.stages[outlet.stage].nodes[outlet.input.node].row_guard = Some(guard.clone());
        }
    }

    /// A record that fails before it becomes a row is redriven there too. The way back ends at
    /// whatever makes records of its own, for those are new whenever it gives them.
    fn guard_stream_before(&mut self, table: &Flow) {
        for outlet in &table.outlets {
            let nodes = &mut self.stages[outlet.stage].nodes;
            let (mut open, mut seen) = (vec![outlet.input.node], BTreeSet::new());
            while let Some(position) = open.pop() {
                let node = &mut nodes[position];
                match node.operation {
                    Operation::Source { .. } | Operation::Call { .. } | Operation::Key(_) => {
                        node.row_guard.get_or_insert(RowGuard::Marks);
                    }
                    Operation::Order { .. } | Operation::Lookup { .. } => {}
                    _ => continue,
                }
                open.extend(node.inputs.iter().map(|it| it.node).filter(|it| seen.insert(*it)));
            }
        }
    }

    /// Whether a table is only looked into by a stream of its own source. In a stage of its own it
    /// would fall behind that stream, so it goes through the join's repartition instead.
    fn travels_with_its_stream(&self, table: &Step) -> bool {
        let is_table = |reference: &String| producer(reference) == table.name;
        let mut readers = (self.pipeline.steps.iter())
            .filter(|step| step.from.iter().chain(&step.with).any(is_table));
        let (Some(join), None) = (readers.next(), readers.next()) else { return false };
        table.ttl.is_none()
            && !table.ordered
            && !table.was.iter().chain([&table.name]).any(|it| self.heritage.stages.contains(it))
            && !self
                .pipeline
                .sinks
                .iter()
                .flat_map(|sink| &sink.from)
                .chain(&join.from)
                .any(is_table)
            && !self.ancestors(&join.from).is_disjoint(&self.ancestors(&table.from))
    }

    /// The sources and steps that `references` name, and all before them.
    pub(crate) fn ancestors<'n>(&'n self, references: &'n [String]) -> BTreeSet<&'n str> {
        let (mut open, mut found) = (references.iter().collect::<Vec<_>>(), BTreeSet::new());
        while let Some(name) = open.pop().map(|reference| producer(reference)) {
            let step = self.pipeline.steps.iter().find(|step| step.name == name);
            if let (true, Some(step)) = (found.insert(name), step) {
                open.extend(step.from.iter().chain(&step.with));
            }
        }
        found
    }
}
