//! Some of a stage's tasks, as one bit for each.

use serde::{Deserialize, Serialize};

/// Well above the most tasks that a stage can have, so that no stored number asks for much memory.
const MOST_TASKS: u32 = 1 << 16;

/// Its last byte is never zero, so equal sets have equal bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub(crate) struct TaskSet(Vec<u8>);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    One(u32),
    Bytes(Vec<u8>),
}

impl From<Stored> for TaskSet {
    fn from(stored: Stored) -> TaskSet {
        match stored {
            Stored::One(task) => TaskSet::of(task),
            Stored::Bytes(bytes) => TaskSet::from_bytes(&bytes),
        }
    }
}

impl From<TaskSet> for Stored {
    fn from(tasks: TaskSet) -> Stored {
        let only = tasks.iter().next().filter(|_| tasks.len() == 1);
        only.map_or(Stored::Bytes(tasks.0), Stored::One)
    }
}

impl TaskSet {
    pub(crate) fn of(task: u32) -> TaskSet {
        let mut tasks = TaskSet::default();
        tasks.insert(task);
        tasks
    }

    pub(crate) fn below(count: u32) -> TaskSet {
        let mut bytes = vec![u8::MAX; count as usize / 8];
        bytes.push((1 << (count % 8)) - 1);
        TaskSet(bytes).trimmed()
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> TaskSet {
        TaskSet(bytes[..bytes.len().min(MOST_TASKS as usize / 8)].into()).trimmed()
    }

    fn trimmed(mut self) -> TaskSet {
        while self.0.pop_if(|byte| *byte == 0).is_some() {}
        self
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn insert(&mut self, task: u32) {
        if task < MOST_TASKS {
            self.0.resize(self.0.len().max(task as usize / 8 + 1), 0);
            self.0[task as usize / 8] |= 1 << (task % 8);
        }
    }

    pub(crate) fn contains(&self, task: u32) -> bool {
        self.0.get(task as usize / 8).is_some_and(|byte| byte & (1 << (task % 8)) != 0)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.iter().map(|byte| byte.count_ones() as usize).sum()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u32> {
        (0..8 * self.0.len() as u32).filter(|task| self.contains(*task))
    }

    /// Moves those that are also among `wanted` to `taken`.
    pub(crate) fn hand_over(&mut self, wanted: &TaskSet, taken: &mut TaskSet) {
        taken.0.resize(taken.0.len().max(self.0.len()), 0);
        for ((own, wanted), taken) in self.0.iter_mut().zip(&wanted.0).zip(&mut taken.0) {
            (*taken, *own) = (*taken | (*own & wanted), *own & !wanted);
        }
        (*self, *taken) = (std::mem::take(self).trimmed(), std::mem::take(taken).trimmed());
    }
}
