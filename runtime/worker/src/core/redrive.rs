//! Putting dead letters back in.
//!
//! The dead-letter topic is one more input of every task. A task takes from it the letters that it
//! wrote, and its place there is committed with its state, so each letter goes back in once.

use std::collections::VecDeque;
use std::time::Duration;

use brooklet_engine::Rejected;
use brooklet_kafka::{Fetched, Partition, Position, TopicUuid};
use brooklet_record::Record;

use super::error::Result;
use super::protocol::{Channel, Purpose, Query, Request};
use super::requests::Requests;
use super::task::Letters;
use super::tasks::Tasks;

#[derive(Default)]
pub(super) struct Redrive {
    /// The partition that is being fetched, and the offset from which all is still to be delivered.
    position: Option<(Partition, i64)>,
    pub(super) fetched: VecDeque<Fetched>,
}

impl Redrive {
    pub(super) fn is_running(&self) -> bool {
        self.position.is_some()
    }

    /// The next letter has been deleted, so what is left is asked for.
    pub(super) fn note_out_of_range(partition: Partition, requests: &mut Requests) {
        requests.ask_and_wait(
            Purpose::Redrive,
            Query {
                topics: vec![partition.0.to_string()],
                beginnings: vec![partition],
                ..Query::default()
            },
        );
    }

    /// Delivers the next letters, once the tasks have taken the last.
    pub(super) fn review(&mut self, tasks: &mut Tasks, requests: &mut Requests) -> Result {
        if tasks.active.values().any(|active| active.letters.goal.is_some()) {
            return Ok(());
        }
        let topic_id = tasks.orders.redrive_in;
        for letters in tasks.active.values_mut().map(|active| &mut active.letters) {
            if TopicUuid::differ(letters.topic_id, topic_id) {
                letters.positions.clear();
            }
            letters.topic_id = topic_id.or(letters.topic_id);
        }
        let next = next_letter(tasks);
        // A task has arrived or gone back, or a new order wants letters that were passed over.
        if next != self.position {
            self.fetched.clear();
            requests.forget(Purpose::Redrive);
            if let Some((partition, _)) = std::mem::replace(&mut self.position, next.clone()) {
                requests.push(Request::StopFetching(Channel::DeadLetters, vec![partition]));
            }
            if let Some((partition, offset)) = next {
                let start = (partition, Position { offset, topic_id, leader_epoch: None });
                requests.push(Request::StartFetching(Channel::DeadLetters, [start].into()));
            }
        }
        let Some((partition, offset)) = &mut self.position else { return Ok(()) };
        let answer = requests.take_answer(Purpose::Redrive)?;
        if let Some(answer) = answer {
            let (found, oldest) =
                (answer.topics.get(&*partition.0), answer.beginnings.get(partition));
            let is_same = found.is_some_and(|found| !TopicUuid::differ(found.id, topic_id));
            // Unless retention explains it, the letters have gone with their topic or its log.
            let oldest = oldest.copied().filter(|oldest| is_same && oldest > offset);
            tracing::warn!("dead letters from offset {offset} on have been deleted");
            let ((topic, partition), next) = (partition.clone(), oldest.unwrap_or(i64::MAX).into());
            deliver(tasks, &Fetched { topic, partition, next, ..Fetched::default() });
        } else if let Some(run) = self.fetched.pop_front() {
            deliver(tasks, &run);
            *offset = run.next.offset;
        } else {
            requests.push(Request::Read(Channel::DeadLetters, Duration::ZERO));
        }
        Ok(())
    }
}

/// Whether every task here has taken back all the letters that it was ordered to.
pub(super) fn is_done(tasks: &Tasks) -> bool {
    let is_current =
        |letters: &Letters| !TopicUuid::differ(letters.topic_id, tasks.orders.redrive_in);
    next_letter(tasks).is_none() && tasks.active.values().all(|active| is_current(&active.letters))
}

/// The lowest offset of a partition that some task has been ordered to look at, and has not.
fn next_letter(tasks: &Tasks) -> Option<(Partition, i64)> {
    tasks.orders.redrive_to.iter().find_map(|(number, end)| {
        let lowest = tasks.active.values().map(|it| it.letters.position(*number)).min()?;
        (lowest < *end)
            .then(|| ((tasks.revision.layout.dead_letter_topic().into(), *number), lowest))
    })
}

/// Sorts out `run`, before which there must be no letter that a task has yet to look at.
fn deliver(tasks: &mut Tasks, run: &Fetched) {
    let ordered = tasks.orders.redrive_to.get(&run.partition).copied().unwrap_or(0);
    let end = run.next.offset.min(ordered);
    for row in run.batch.rows() {
        let offset = row.stamp.origin.map_or(end, |origin| origin.offset);
        if let Some(mut letter) = Rejected::from_record(&Record::from_row(&row))
            && letter.place.is_some()
            && let Some(id) = tasks.revision.readdress(&mut letter)
            && let Some(active) = tasks.active.get_mut(&id)
            && (active.letters.position(run.partition)..end).contains(&offset)
        {
            active.letters.offsets.push_back(offset);
            active.letters.waiting.push_back(letter);
        }
    }
    for active in tasks.active.values_mut().filter(|it| it.letters.position(run.partition) < end) {
        active.letters.goal = Some((run.partition, end));
    }
}
