//! Which partitions are being fetched.
//!
//! Each input has a bounded queue. A worker reads nothing while its tasks have work, which is all
//! the backpressure that most inputs need. One that is held back, while others are read, is fetched
//! until its queue is full, and again once that is down to half.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_kafka::{Partition, TopicUuid};

use super::protocol::{Channel, Request};
use super::requests::Requests;
use super::tasks::Tasks;

/// What a worker's queues may hold together, and the least that each may.
const QUEUED_BYTES: usize = 48 << 20;
const SMALLEST_QUEUE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Fetching(BTreeSet<Partition>);

impl Fetching {
    /// Starts on each partition that may be read and is not yet, and stops those that none reads.
    pub(super) fn adjust(&mut self, tasks: &mut Tasks, requests: &mut Requests) {
        let limit = (QUEUED_BYTES / tasks.inputs().count().max(1)).max(SMALLEST_QUEUE_BYTES);
        let mut starts = BTreeMap::new();
        for active in tasks.active.values_mut() {
            for (partition, input) in &mut active.inputs {
                let has_room = match input.is_fetching {
                    true => !input.is_held || input.queued_bytes() <= limit,
                    false => input.queued_bytes() <= limit / 2,
                };
                let may_read = !tasks.orders.stops_work() && !input.is_suspended;
                let is_wanted = has_room && may_read && !input.is_closed();
                if !std::mem::replace(&mut input.is_fetching, is_wanted) && is_wanted {
                    input.expect_more();
                    starts.insert(partition.clone(), input.fetch_position());
                }
            }
        }
        for task in tasks.restoring.values_mut() {
            if !std::mem::replace(&mut task.is_fetching, true) {
                starts.insert(task.changelog.clone(), task.position.into());
            }
        }
        let mut wanted = BTreeSet::from_iter(tasks.restoring.values().map(|task| &task.changelog));
        for (partition, input) in tasks.inputs().filter(|(_, input)| input.is_fetching) {
            wanted.insert(partition);
            // Two tasks may read one partition. If one is still in an earlier topic of that name,
            // the start of the other must not hide it.
            let own = input.fetch_position();
            if let Some(start) = starts.get_mut(partition)
                && own.offset < start.offset
                && !TopicUuid::differ(own.topic_id, start.topic_id)
            {
                *start = own;
            }
        }
        let unread = Vec::from_iter(self.0.extract_if(.., |partition| !wanted.contains(partition)));
        if !unread.is_empty() {
            requests.push(Request::StopFetching(Channel::Inputs, unread));
        }
        if !starts.is_empty() {
            self.0.extend(starts.keys().cloned());
            requests.push(Request::StartFetching(Channel::Inputs, starts));
        }
    }
}
