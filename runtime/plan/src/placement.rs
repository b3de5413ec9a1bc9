//! Which task of a stage owns a key.

use brooklet_record::fields::tuple;
use brooklet_record::limits::TASKS_PER_STAGE;
use brooklet_record::partitioner::Hashing;

use crate::definition::Source;
use crate::{Plan, Stage};

/// A key belongs to the task that would read its partition, were it hashed so. Any placement gives
/// the same results. One that is the producers' own keeps records in the worker that reads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub tasks: u32,
    pub hashing: Hashing,
}

impl Placement {
    pub fn among(tasks: u32) -> Placement {
        Placement { tasks, hashing: Hashing::murmur2(tasks) }
    }

    #[inline]
    pub fn task_of(self, key: &[u8]) -> u32 {
        match self.hashing.partition_of(key) {
            partition if partition < self.tasks => partition,
            partition => partition % self.tasks,
        }
    }
}

impl Plan {
    /// By stage, given how each source's topics are hashed.
    pub fn placements(&self, hashing_of: impl Fn(&Source) -> Hashing) -> Vec<Placement> {
        let count = |largest_input: u32| {
            self.pipeline.tasks.unwrap_or(largest_input).clamp(1, TASKS_PER_STAGE.get())
        };
        let mut placements: Vec<Placement> = Vec::new();
        for (index, stage) in self.stages.iter().enumerate() {
            let mut followed = stage.follows.iter().map(|it| placements[*it]);
            let upstream = stage.upstream().filter_map(|it| placements.get(it));
            let tasks = count(upstream.map(|it| it.tasks).max().unwrap_or(1));
            let placement = match self.source_of(index).map(&hashing_of) {
                Some(hashing) => Some(Placement { tasks: count(hashing.partitions), hashing }),
                None if stage.single_task => Some(Placement::among(1)),
                None if stage.is_in_place => followed.next(),
                None => followed.find(|it| it.tasks == tasks && it.hashing.partitions >= tasks),
            };
            placements.push(placement.unwrap_or(Placement::among(tasks)));
        }
        placements
    }

    /// Whether some stage could place its keys as this source's producers do.
    pub fn is_followed(&self, source: usize) -> bool {
        self.stages.iter().any(|stage| stage.follows.contains(&source))
    }
}

impl Stage {
    /// The task that owns `key`.
    #[inline]
    pub fn task_of(&self, key: &[u8], placement: Placement) -> u32 {
        let joined = self.routes_joined_tuples.then(|| tuple::joined(key)).flatten();
        placement.task_of(joined.as_deref().unwrap_or(key))
    }
}
