//! A consumer group with cooperative rebalances.

use std::collections::BTreeMap;
use std::time::Duration;

use brooklet_kafka::{GroupOffset, Partition};

const SESSION_TIMEOUT: Duration = Duration::from_secs(6);

#[derive(Default)]
pub(super) struct Group {
    /// What it hands out.
    pub(super) slots: Vec<Partition>,
    pub(super) generation: u64,
    /// Each with its last heartbeat.
    pub(super) members: BTreeMap<u64, Duration>,
    pub(super) owners: BTreeMap<Partition, u64>,
    pub(super) notes: BTreeMap<Partition, String>,
    pub(super) offsets: BTreeMap<Partition, i64>,
    /// By open transaction.
    pub(super) pending: BTreeMap<usize, Vec<GroupOffset>>,
}

impl Group {
    pub(super) fn join(&mut self, now: Duration) -> u64 {
        self.generation += 1;
        self.members.insert(self.generation, now);
        self.generation
    }

    /// The member is not told, and may go on with its tasks until its next poll.
    pub(super) fn remove(&mut self, member: u64) {
        self.generation += u64::from(self.members.remove(&member).is_some());
        self.owners.retain(|_, owner| *owner != member);
    }

    pub(super) fn expire(&mut self, now: Duration) {
        while let Some((member, _)) =
            self.members.iter().find(|(_, at)| now > **at + SESSION_TIMEOUT)
        {
            self.remove(*member);
        }
    }

    /// Moves the member towards its share. Returns what it has lost and gained.
    pub(super) fn rebalance(&mut self, member: u64) -> [Vec<Partition>; 2] {
        let all = &self.slots;
        let share = all.len().div_ceil(self.members.len());
        let owned = Vec::from_iter(all.iter().filter(|it| self.owners.get(it) == Some(&member)));
        let revoked = Vec::from_iter(owned.iter().skip(share).copied().cloned());
        let free = all.iter().filter(|it| !self.owners.contains_key(it));
        let assigned = Vec::from_iter(free.take(share.saturating_sub(owned.len())).cloned());
        self.owners.retain(|partition, _| !revoked.contains(partition));
        self.owners.extend(assigned.iter().map(|partition| (partition.clone(), member)));
        self.generation += u64::from(!revoked.is_empty() || !assigned.is_empty());
        [revoked, assigned]
    }
}
