//! Reading a pipeline's committed state out of its changelogs, without owning any task.
//!
//! A changelog is read from its end, so that the first record of a key is its current value. A read
//! that is cut short then has the entries that changed last, and none that is out of date. The
//! newest checkpoint says how many entries there are, which ends the read long before the beginning.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use brooklet_kafka::{Backwards, Cluster, Error, Result};
use brooklet_worker::Layout;
use brooklet_worker::changelog::{CHECKPOINT_KEY, Committed, STATE_PREFIX};

const FIRST_STRETCH: usize = 512;
const STRETCH_BYTES: usize = 16 << 20;

/// An entry of a task's state.
pub(crate) struct StateEntry<'a> {
    pub(crate) stage: &'a str,
    pub(crate) task: u32,
    pub(crate) key: &'a [u8],
    pub(crate) value: &'a [u8],
}

#[derive(Default)]
struct Progress {
    /// The hashes of the keys that have been seen, deleted ones too.
    seen: HashSet<u64>,
    found: u64,
    expected: Option<u64>,
}

/// Visits the entries of `stages`, last changed first, and returns whether those were all. After
/// the first records have come, it goes on for about `patience`.
pub(crate) fn read_state(
    cluster: &Cluster,
    layout: &Layout,
    stages: &[&str],
    patience: Duration,
    mut visit: impl FnMut(StateEntry<'_>) -> ControlFlow<()>,
) -> Result<bool> {
    let stages: BTreeMap<_, _> =
        stages.iter().map(|name| (layout.changelog(name), *name)).collect();
    let mut partitions = Vec::new();
    for topic in stages.keys() {
        partitions.extend(cluster.partitions(topic)?);
    }
    let mut backwards = Backwards::new(cluster, &partitions, &BTreeMap::new(), FIRST_STRETCH)?;
    let (mut tasks, hasher, mut began) = (BTreeMap::new(), RandomState::new(), None);
    while !backwards.is_finished() && began.is_none_or(|at: Instant| at.elapsed() < patience) {
        for (partition, stretch) in backwards.next_stretches(STRETCH_BYTES)? {
            let (stage, task) = (stages[&*partition.0], partition.1);
            let progress: &mut Progress = tasks.entry(partition.clone()).or_default();
            for (_, record) in stretch.iter().rev() {
                let key = record.key.as_deref().unwrap_or_default();
                let is_current = progress.seen.insert(hasher.hash_one(key));
                let Some(value) = record.value.as_deref().filter(|_| is_current) else { continue };
                if key == CHECKPOINT_KEY {
                    let committed = Committed::decode(value).map_err(|problem| {
                        Error::Refused(format!("the changelog {:?}: {problem}", partition.0))
                    })?;
                    progress.expected = Some(committed.entries);
                } else if let Some(key) = key.strip_prefix(STATE_PREFIX) {
                    progress.found += 1;
                    if visit(StateEntry { stage, task, key, value }).is_break() {
                        return Ok(false);
                    }
                }
            }
            if progress.is_whole() {
                backwards.leave(&partition);
            }
        }
        began.get_or_insert_with(Instant::now);
    }
    Ok(partitions.iter().all(|partition| tasks.get(partition).is_some_and(Progress::is_whole)))
}

impl Progress {
    fn is_whole(&self) -> bool {
        self.expected.is_some_and(|expected| self.found >= expected)
    }
}
