//! What a plan remembers of the names that its sources, steps and sinks have had.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub(crate) type Names = BTreeMap<String, BTreeSet<String>>;
/// From an earlier name to a later one.
pub(crate) type Pairs = BTreeMap<String, String>;

/// By the present name. Sources count as steps.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FormerNames {
    pub(crate) steps: Names,
    pub(crate) sinks: Names,
    /// Of sources and steps, and of sinks: its first name, and how many plans had come before that.
    pub(crate) identities: [BTreeMap<String, (String, u64)>; 2],
    pub(crate) earlier_plans: u64,
}

impl FormerNames {
    /// From each name here to the one that has its identity in `other`.
    pub(crate) fn same_as_in(&self, other: &FormerNames) -> [Pairs; 2] {
        [0, 1].map(|kind| {
            let by_identity =
                BTreeMap::from_iter(other.identities[kind].iter().map(|(name, it)| (it, name)));
            let own = self.identities[kind].iter();
            own.filter_map(|(name, it)| Some((name.clone(), (*by_identity.get(it)?).clone())))
                .collect()
        })
    }
}
