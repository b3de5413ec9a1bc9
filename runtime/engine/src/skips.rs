//! Why records were passed over on purpose.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    NullValue,
    NullKey,
    NoValue,
    OlderRow,
    OtherRow,
    PastEnd,
    BeforeStep,
}

impl Skip {
    const ALL: [Skip; 7] = [
        Skip::NullValue,
        Skip::NullKey,
        Skip::NoValue,
        Skip::OlderRow,
        Skip::OtherRow,
        Skip::PastEnd,
        Skip::BeforeStep,
    ];

    /// Worded to follow a count.
    pub fn describe(self) -> &'static str {
        match self {
            Skip::NullValue => "with a null value",
            Skip::NullKey => "with a null key, and so no partner",
            Skip::NoValue => "with nothing to add, such as a null or absent field",
            Skip::OlderRow => "older than the table's row",
            Skip::OtherRow => "deleting a row that another has replaced",
            Skip::PastEnd => "past the source's end",
            Skip::BeforeStep => "results withheld, as their windows began before the step did",
        }
    }
}

/// A count for each reason. It is stored by their names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<Skip, u64>", into = "BTreeMap<Skip, u64>")]
pub struct Skips([u64; Skip::ALL.len()]);

impl Skips {
    pub(crate) fn add(&mut self, reason: Skip, count: u64) {
        self.0[reason as usize] += count;
    }

    pub fn is_empty(&self) -> bool {
        *self == Skips::default()
    }

    /// The reasons that have occurred.
    pub fn iter(self) -> impl Iterator<Item = (Skip, u64)> {
        Skip::ALL.into_iter().zip(self.0).filter(|(_, count)| *count > 0)
    }
}

impl From<BTreeMap<Skip, u64>> for Skips {
    fn from(counts: BTreeMap<Skip, u64>) -> Skips {
        Skips(Skip::ALL.map(|reason| counts.get(&reason).copied().unwrap_or(0)))
    }
}

impl From<Skips> for BTreeMap<Skip, u64> {
    fn from(skips: Skips) -> BTreeMap<Skip, u64> {
        skips.iter().collect()
    }
}
