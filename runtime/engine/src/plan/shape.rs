//! Whether one revision can go on with another's offsets and state.

use std::collections::BTreeMap;

use super::{Operation, Plan, Stage};
use crate::definition::Rekey;

impl Plan {
    /// Why this plan would orphan or misread what `earlier` has stored. Empty if it would not.
    pub fn conflicts_with(&self, earlier: &Plan) -> Vec<String> {
        let (stages, earlier_stages) = (self.stage_inputs(), earlier.stage_inputs());
        if stages != earlier_stages {
            let list = |stages: BTreeMap<&str, String>| {
                stages.into_values().collect::<Vec<_>>().join(", ")
            };
            return vec![format!(
                "the stages would change from {} to {}",
                list(earlier_stages),
                list(stages)
            )];
        }
        let mut conflicts = Vec::new();
        if self.pipeline.tasks != earlier.pipeline.tasks {
            conflicts.push("\"tasks\" would change, and state is divided by it".into());
        }
        let layouts = self.state_layouts();
        for (place, (step, was)) in earlier.state_layouts() {
            match layouts.get(&place) {
                None => {
                    conflicts.push(format!("step {step:?} holds {was}, which would be left behind"))
                }
                Some((_, is)) if *is != was => {
                    conflicts.push(format!("step {step:?} would change from {was} to {is}"))
                }
                Some(_) => {}
            }
        }
        conflicts
    }

    fn stage_inputs(&self) -> BTreeMap<&str, String> {
        let describe = |(index, stage): (usize, &Stage)| {
            let upstream = stage.upstream().map(|from| self.stages[from].name.as_str());
            let mut inputs: Vec<_> = upstream
                .chain(self.source_of(index).map(|source| source.subscription.as_str()))
                .collect();
            inputs.sort_unstable();
            format!("{:?} (reading {})", stage.name, inputs.join(" and "))
        };
        self.stages
            .iter()
            .map(|stage| stage.name.as_str())
            .zip(self.stages.iter().enumerate().map(describe))
            .collect()
    }

    /// For each stateful node, by stage and name: its step, and what its state means.
    fn state_layouts(&self) -> BTreeMap<(&str, &str), (&str, String)> {
        let mut layouts = BTreeMap::new();
        for (index, stage) in self.stages.iter().enumerate() {
            for (position, node) in stage.nodes.iter().enumerate() {
                if let Some(layout) = node.operation.state_layout() {
                    let mut keys = self.keys_reaching(index, position);
                    keys.sort_unstable();
                    keys.dedup();
                    let ttl = if node.ttl.is_some() { " with a ttl" } else { "" };
                    let layout = format!("{layout}{ttl}, keyed by {}", keys.join(" and "));
                    layouts.insert(
                        (stage.name.as_str(), node.name.as_str()),
                        (node.step.as_str(), layout),
                    );
                }
            }
        }
        layouts
    }

    /// What last set the key on each way to a node.
    fn keys_reaching(&self, stage: usize, node: usize) -> Vec<String> {
        let mut keys = Vec::new();
        let mut seen = std::collections::BTreeSet::new();
        let mut open = vec![(stage, node)];
        while let Some((stage, position)) = open.pop() {
            if !seen.insert((stage, position)) {
                continue;
            }
            let node = &self.stages[stage].nodes[position];
            let setter = node.operation.function().map(|function| &self.functions[function]);
            match &node.operation {
                Operation::Key { rekey: Some(Rekey::Field(field)), .. } => {
                    keys.push(field.to_string())
                }
                Operation::Key { rekey: Some(Rekey::Global), .. } => {
                    keys.push("one key for all".into())
                }
                Operation::Source { source, .. } => {
                    let key = self.pipeline.sources[*source].key.as_ref();
                    keys.push(key.map_or_else(|| "the record's key".into(), ToString::to_string));
                }
                Operation::Inbox { senders } => {
                    for sender in senders {
                        let sends = self.stages[sender.stage].nodes.iter().enumerate();
                        let to_here = sends.filter(|(_, send)| {
                            send.step == node.step && matches!(send.operation, Operation::Send { stage: to, .. } if to == stage)
                        });
                        open.extend(to_here.map(|(position, _)| (sender.stage, position)));
                    }
                }
                _ if seen.len() > 1 && setter.is_some_and(|setter| setter.info.changes_keys) => {
                    keys.push(format!("the function of {:?}", node.step));
                }
                _ => open.extend(node.inputs.iter().map(|input| (stage, input.node))),
            }
        }
        keys
    }
}
