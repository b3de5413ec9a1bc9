//! A plan as the catalog keeps it, and what it hands down to the next revision's.
//!
//! A node runs the stored plan and never plans the file again, so a later planner cannot rearrange
//! state that is live. A redeploy is planned with the [`Heritage`] of the plan before it.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_record::fields::Spelling;
use brooklet_record::time::Span;
use serde::{Deserialize, Serialize};

use crate::lineage::{Lineage, NodeId};
use crate::{KeyRules, Node, Plan};

/// Raise it with any change that an earlier release would misread.
const PLAN_FORMAT: u32 = 1;

/// What a plan must keep of its predecessor, to go on with that one's state.
#[derive(Clone, Debug, Default)]
pub struct Heritage {
    /// Each stays, even where the planner would now do without it.
    pub stages: BTreeSet<String>,
    pub keys: KeyRules,
    /// By node: the `ttl` that its stored deadlines include.
    pub(crate) stored_ttls: BTreeMap<String, Span>,
}

impl Heritage {
    /// For a revision that release 0.1.0 deployed. It stored only the names of its stages.
    pub fn of_unplanned(stages: impl IntoIterator<Item = String>) -> Heritage {
        let keys = KeyRules { spelling: Spelling::Canonical, has_joined_tuples: true };
        Heritage { stages: stages.into_iter().collect(), keys, ..Heritage::default() }
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<P> {
    format: u32,
    plan: P,
}

impl Plan {
    pub fn heritage(&self) -> Heritage {
        let nodes = self.stages.iter().flat_map(|stage| &stage.nodes);
        let ttls = nodes.filter_map(|node| Some((node.name.clone(), node.ttl?.stored)));
        Heritage {
            stages: self.stages.iter().map(|stage| stage.name.clone()).collect(),
            keys: self.keys,
            stored_ttls: ttls.collect(),
        }
    }

    /// Marks the nodes whose state may have joined keys, and the stages that they begin.
    pub(crate) fn mark_joined_tuples(&mut self) {
        for id in self.node_ids().collect::<Vec<_>>() {
            let parts = self.key_part_counts(id).into_iter().filter(|parts| *parts > 1).min();
            let stage = &mut self.stages[id.0];
            stage.routes_joined_tuples |=
                parts.is_some() && stage.nodes[id.1].step == stage.nodes[0].step;
            stage.nodes[id.1].joined_parts = parts;
        }
    }

    /// The nodes whose state lies under keys that are made of fields, each with its stage's name.
    pub fn nodes_keyed_by_fields(&self) -> impl Iterator<Item = (&str, &Node)> {
        let keyed = self.node_ids().filter(|id| !self.key_part_counts(*id).is_empty());
        keyed.map(|id| (self.stages[id.0].name.as_str(), self.node(id)))
    }

    /// Empty for a node without state.
    fn key_part_counts(&self, id: NodeId) -> Vec<usize> {
        let sides = self.node(id).operation.state_kind().map(|_| self.lineage(id));
        sides.unwrap_or_default().values().flat_map(Lineage::part_counts).collect()
    }

    pub fn to_stored(&self) -> String {
        let stored = Stored { format: PLAN_FORMAT, plan: self };
        serde_json::to_string(&stored).expect("a plan is plain data")
    }

    pub fn from_stored(text: &str) -> Result<Plan, String> {
        let unreadable = |error| format!("its stored plan is unreadable: {error}");
        let Stored::<&serde_json::value::RawValue> { format, plan } =
            serde_json::from_str(text).map_err(unreadable)?;
        if format > PLAN_FORMAT {
            return Err(format!(
                "its plan has format {format}, and this release reads up to format \
                 {PLAN_FORMAT}; upgrade this node"
            ));
        }
        serde_json::from_str(plan.get()).map_err(unreadable)
    }

    /// Whether this process allows what the plan's functions ask for.
    pub fn check_limits(&self) -> Result<(), String> {
        self.pipeline.limits.check().map_err(|problem| format!("limits: {problem}"))
    }
}
