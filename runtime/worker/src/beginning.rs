//! Where a new generation begins to read.

use std::collections::BTreeMap;

use brooklet_kafka::{Partition, Position};
use brooklet_plan::Stage;

use crate::Layout;
use crate::changelog::{CHANGELOG_FORMAT, Committed};

/// Of one source's partitions.
#[derive(Clone, Debug, Default)]
pub struct Beginning {
    pub starts: BTreeMap<Partition, Position>,
    /// The offset before which each ends, where that is known.
    pub ends: BTreeMap<Partition, i64>,
}

impl Beginning {
    /// The first checkpoint of each of a stage's tasks.
    pub fn checkpoints(&self, layout: &Layout, stage: &Stage) -> Vec<Committed> {
        let first = Committed { format: CHANGELOG_FORMAT, ..Committed::default() };
        let tasks = layout.tasks_of(&stage.name);
        let mut checkpoints = vec![first; tasks as usize];
        for (partition, start) in &self.starts {
            let checkpoint = &mut checkpoints[(partition.1 % tasks) as usize];
            checkpoint.set_position(partition, *start);
            self.ends
                .get(partition)
                .into_iter()
                .for_each(|end| checkpoint.set_end(partition, *end));
        }
        for (task, checkpoint) in (0..).zip(&mut checkpoints).filter(|_| stage.has_inbox()) {
            checkpoint.set_position(&(layout.inbox(&stage.name).into(), task), Position::default());
        }
        checkpoints
    }
}
