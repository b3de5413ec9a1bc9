//! Where the records that reach a node come from, and what gave them their key.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::definition::Rekey;
use crate::{Node, Operation, Plan};

/// A node, by its stage and its position there.
pub(crate) type NodeId = (usize, usize);

/// All that lies before one side of a node.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lineage {
    pub(crate) sources: BTreeSet<String>,
    /// The outputs of sources and steps that its records pass, as `from` names them.
    pub(crate) references: BTreeSet<String>,
    /// What last set the key, on each way here.
    pub(crate) keys: BTreeSet<KeyOrigin>,
    /// The names of the nodes that remember records.
    pub(crate) stateful: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum KeyOrigin {
    Kafka,
    Setting(Rekey),
    /// By the name of its step.
    Function(String),
}

impl fmt::Display for KeyOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            KeyOrigin::Kafka => f.write_str("the record's key"),
            KeyOrigin::Setting(Rekey::Field(field)) => field.fmt(f),
            KeyOrigin::Setting(Rekey::Global) => f.write_str("one key for all"),
            KeyOrigin::Function(step) => write!(f, "the function of {step:?}"),
        }
    }
}

/// A step on the way upstream.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Visit {
    node: NodeId,
    output: u16,
    /// The side that is stamped nearest to where the way began.
    side: Option<u16>,
    has_key: bool,
}

impl Plan {
    pub(crate) fn node(&self, (stage, position): NodeId) -> &Node {
        &self.stages[stage].nodes[position]
    }

    pub(crate) fn node_ids(&self) -> impl Iterator<Item = NodeId> + use<'_> {
        let stages = self.stages.iter().enumerate();
        stages.flat_map(|(stage, it)| (0..it.nodes.len()).map(move |position| (stage, position)))
    }

    /// By side.
    pub(crate) fn lineage(&self, node: NodeId) -> BTreeMap<u16, Lineage> {
        let (mut sides, mut seen) = (BTreeMap::<u16, Lineage>::new(), BTreeSet::new());
        let mut open = self.before(Visit { node, output: 0, side: None, has_key: false });
        while let Some(mut visit) = open.pop() {
            if !seen.insert(visit) {
                continue;
            }
            let node = self.node(visit.node);
            if node.ends_step {
                let reference = self.reference(node, visit.output);
                sides.entry(visit.side.unwrap_or(0)).or_default().references.insert(reference);
            }
            if let Some(key) = self.key_set_by(node).filter(|_| !visit.has_key) {
                visit.has_key = true;
                sides.entry(visit.side.unwrap_or(0)).or_default().keys.insert(key);
            }
            if let Operation::Source { .. } = node.operation {
                sides.entry(visit.side.unwrap_or(0)).or_default().sources.insert(node.step.clone());
            }
            if node.has_state() {
                let side = sides.entry(visit.side.unwrap_or(0)).or_default();
                side.stateful.insert(node.name.clone());
            }
            open.extend(self.before(visit));
        }
        sides
    }

    /// Every name that a `from` could give.
    pub(crate) fn references(&self) -> BTreeSet<String> {
        let ends = self.node_ids().map(|id| self.node(id)).filter(|node| node.ends_step);
        ends.flat_map(|node| {
            let function = node.operation.function().map(|function| &self.functions[function]);
            let named = function.map_or(0, |function| function.info.outputs.len() as u16);
            (0..=named).map(|output| self.reference(node, output))
        })
        .collect()
    }

    fn reference(&self, node: &Node, output: u16) -> String {
        let outputs = node.operation.function().map(|it| &self.functions[it].info.outputs);
        match outputs.zip(output.checked_sub(1)) {
            Some((outputs, index)) => format!("{}.{}", node.step, outputs[usize::from(index)]),
            None => node.step.clone(),
        }
    }

    fn key_set_by(&self, node: &Node) -> Option<KeyOrigin> {
        let by_function = || {
            let function = self.functions.iter().find(|function| function.step == node.step);
            let changes_keys = function.is_some_and(|function| function.info.changes_keys);
            changes_keys.then(|| KeyOrigin::Function(node.step.clone()))
        };
        match &node.operation {
            Operation::Key(check) => check.rekey.clone().map(KeyOrigin::Setting),
            Operation::Source { source, .. } => {
                let field = self.pipeline.sources[*source].key.clone();
                let by_field = field.map(|field| KeyOrigin::Setting(Rekey::Field(field)));
                by_field.or_else(by_function).or(Some(KeyOrigin::Kafka))
            }
            Operation::Call { .. } | Operation::Process { .. } => by_function(),
            _ => None,
        }
    }

    fn before(&self, visit: Visit) -> Vec<Visit> {
        let (stage, node) = (visit.node.0, self.node(visit.node));
        let Operation::Inbox { senders } = &node.operation else {
            let of_input = |input: &crate::Input| Visit {
                node: (stage, input.node),
                output: input.output,
                side: visit.side.or(input.side),
                ..visit
            };
            return node.inputs.iter().map(of_input).collect();
        };
        let sends_here = |send: &Node| {
            send.step == node.step
                && matches!(send.operation, Operation::Send { stage: to, .. } if to == stage)
        };
        let sends = senders.iter().filter_map(|sender| {
            Some((sender.stage, self.stages[sender.stage].nodes.iter().position(sends_here)?))
        });
        sends.map(|node| Visit { node, output: 0, ..visit }).collect()
    }
}

impl Lineage {
    pub(crate) fn of_all(sides: &BTreeMap<u16, Lineage>) -> Lineage {
        let mut all = Lineage::default();
        for Lineage { sources, references, keys, stateful } in sides.values().cloned() {
            all.sources.extend(sources);
            all.references.extend(references);
            all.keys.extend(keys);
            all.stateful.extend(stateful);
        }
        all
    }

    /// How many parts each of its keys from fields has.
    pub(crate) fn part_counts(&self) -> impl Iterator<Item = usize> {
        self.keys.iter().filter_map(|key| match key {
            KeyOrigin::Setting(Rekey::Field(field)) => Some(field.part_count()),
            _ => None,
        })
    }
}
