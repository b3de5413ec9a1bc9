//! Reads a backlog in order of time.
//!
//! Windows and joins keep their state until the slowest partition has passed it. If one partition
//! ran ahead through a backlog, that state would grow with the backlog's length. So among this
//! worker's partitions that share a watermark and have more to read, only the slowest is handed to
//! its task, and one whose queue fills meanwhile is not fetched for a while. Other workers are
//! known only by their committed notes, so a partition may lead theirs by two seconds of reading.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_plan::Stage;
use brooklet_record::time::Time;

use super::program::Program;
use super::session::Session;
use super::slot::Slot;
use super::tasks::Tasks;
use crate::{Result, TaskId};

/// What a worker's queues may hold together, and the least that each may.
const QUEUED_BYTES: usize = 48 << 20;
const SMALLEST_QUEUE_BYTES: usize = 64 << 10;

impl Tasks {
    pub(super) fn hold_those_ahead(&mut self) {
        let Program { plan, revision, .. } = &*self.program;
        let is_repartitioned = plan.stages.iter().any(Stage::has_inbox);
        // Names the partitions that share a watermark with a task's. Without a repartition those
        // are the task's own.
        let pack = |(stage, number): TaskId| {
            let first_peer = *plan.stages[stage].clock_peers.first()?;
            Some((first_peer, if is_repartitioned { 0 } else { number }))
        };
        let mut slowest: BTreeMap<(usize, u32), Time> = BTreeMap::new();
        for slot in self.slots.values() {
            if let Some(pack) = pack(slot.id)
                && let Some(behind) = slot.behind()
            {
                let lowest = slowest.entry(pack).or_insert(behind);
                *lowest = behind.min(*lowest);
            }
        }
        for slot in self.slots.values_mut() {
            let lowest = pack(slot.id).and_then(|pack| slowest.get(&pack)).unwrap_or(&Time::END);
            for (partition @ (topic, number), queue) in &mut slot.queues {
                queue.is_held = match slot.inbox.as_ref() == Some(partition) {
                    true => slot.newest_input > *revision,
                    false => {
                        queue.outruns_others || slot.task.highest_time(topic, *number) > *lowest
                    }
                };
            }
        }
    }
}

impl Session<'_> {
    pub(super) fn compare_with_other_workers(&mut self) -> Result<()> {
        let stages = &self.job.plan.stages;
        if !stages.iter().any(Stage::has_inbox) {
            return Ok(());
        }
        let behind = self.tasks.slots.values().filter(|slot| slot.behind().is_some());
        let peers: BTreeSet<usize> =
            behind.flat_map(|slot| stages[slot.id.0].clock_peers.iter().copied()).collect();
        let mut notes = self.notes(&peers)?;
        notes.retain(|id, _| !self.tasks.slots.contains_key(id));
        for slot in self.tasks.slots.values_mut() {
            let of_peers = notes
                .iter()
                .filter(|((stage, _), _)| stages[slot.id.0].clock_peers.contains(stage));
            let slowest = of_peers.filter_map(|(_, note)| note.behind).min().unwrap_or(Time::END);
            for ((topic, number), queue) in &mut slot.queues {
                queue.review(slot.task.highest_time(topic, *number), slowest);
            }
        }
        Ok(())
    }

    /// A queue is fetched for until it has this much, and again once it is down to half.
    pub(super) fn queue_limit(&self) -> usize {
        let queues = self.tasks.slots.values().map(|slot| slot.queues.len()).sum::<usize>();
        (QUEUED_BYTES / queues.max(1)).max(SMALLEST_QUEUE_BYTES)
    }

    pub(super) fn fetch_where_there_is_room(&mut self) {
        let (limit, mut has_filled) = (self.queue_limit(), false);
        for Slot { reading, queues, .. } in self.tasks.slots.values_mut() {
            for (partition, queue) in queues {
                has_filled |= queue.is_held && queue.bytes() > limit && reading.remove(partition);
            }
        }
        if has_filled {
            self.stop_unread_inputs();
        }
        self.start_reading();
    }
}
