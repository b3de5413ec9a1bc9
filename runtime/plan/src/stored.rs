//! A plan as the catalog keeps it, and what it hands down to the next revision's.
//!
//! A node runs the stored plan and never plans the file again, so a later planner cannot rearrange
//! state that is live. A redeploy is planned with the [`Heritage`] of the plan before it.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_record::fields::Spelling;
use serde::{Deserialize, Serialize};

use crate::former_names::FormerNames;
use crate::lineage::{Lineage, NodeId};
use crate::renames::Renames;
use crate::{KeyRules, Node, Plan};

/// Raise it with any change that an earlier release would misread.
const PLAN_FORMAT: u32 = 1;

/// What a plan must keep of its predecessor, to go on with that one's state.
#[derive(Clone, Debug, Default)]
pub struct Heritage {
    pub(crate) stages: BTreeSet<String>,
    /// The plan is for state of release 0.1.0, and must have exactly those stages.
    pub(crate) is_unplanned: bool,
    pub(crate) keys: KeyRules,
    earlier: Option<Plan>,
    /// Of the revision that a rollback goes back to.
    restored: Option<FormerNames>,
}

impl Heritage {
    /// For a revision that release 0.1.0 deployed. It stored only the names of its stages.
    pub fn of_unplanned(stages: impl IntoIterator<Item = String>) -> Heritage {
        let keys = KeyRules { spelling: Spelling::Canonical, has_joined_tuples: true };
        Heritage {
            stages: stages.into_iter().collect(),
            is_unplanned: true,
            keys,
            ..Heritage::default()
        }
    }

    /// For a rollback, in which each step goes on from what has become of it since `target`.
    pub fn going_back_to(self, target: &Plan) -> Heritage {
        Heritage { restored: Some(target.former_names.clone()), ..self }
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<P> {
    format: u32,
    plan: P,
}

impl Plan {
    pub fn heritage(&self) -> Heritage {
        Heritage {
            stages: self.stages.iter().map(|stage| stage.name.clone()).collect(),
            is_unplanned: false,
            keys: self.keys,
            earlier: Some(self.clone()),
            restored: None,
        }
    }

    pub(crate) fn inherit(&mut self, heritage: &Heritage) {
        self.former_names =
            FormerNames::of(&self.pipeline, heritage.earlier.as_ref(), heritage.restored.as_ref());
        if let Some(earlier) = &heritage.earlier {
            let renames = Renames::between(earlier, self, &BTreeSet::new());
            self.former_inputs = self.inputs_lost_since(&renames.apply_to(earlier));
            let nodes = earlier.stages.iter().flat_map(|stage| &stage.nodes);
            let ttls = nodes.filter_map(|node| Some((renames.node(&node.name), node.ttl?)));
            let ttls = BTreeMap::from_iter(ttls);
            for node in self.stages.iter_mut().flat_map(|stage| &mut stage.nodes) {
                if let Some((ttl, earlier)) = node.ttl.as_mut().zip(ttls.get(&node.name)) {
                    ttl.stored = earlier.stored;
                }
            }
        }
        if self.keys.has_joined_tuples {
            self.mark_joined_tuples();
        }
    }

    /// Marks the nodes whose state may have joined keys, and the stages that they are divided in.
    fn mark_joined_tuples(&mut self) {
        for id in self.node_ids().collect::<Vec<_>>() {
            let parts = self.key_part_counts(id).into_iter().filter(|parts| *parts > 1).min();
            let stage = &mut self.stages[id.0];
            stage.routes_joined_tuples |= parts.is_some() && !stage.nodes[id.1].is_replicated;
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
