//! Letting watermarks pass the partitions that are idle.
//!
//! A watermark is the lowest clock among some partitions, so one that gives no records would keep
//! every window open. It is idle once it has been quiet for its source's `idle`, and has been read
//! to its true end. Its task then follows the clocks of the other tasks.
//!
//! A watermark goes only as far as both this review and the last allow:
//!
//! ```text
//! review 1   the others' clocks are at 100
//!            a backlog from 100 to 900 lands on all partitions, on ours a moment later
//! review 2   ours is seen at its end; the others' clocks are at 900; the watermark goes to 100
//! ```
//!
//! The clocks that it follows were thus read before the idle partitions were seen at their end, and
//! none of such a backlog turns late. While Kafka does not answer, nothing is known to be idle.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_engine::Activity;

use super::error::Result;
use super::interval::Interval;
use super::notes;
use super::protocol::{Answer, Now, Purpose, Query};
use super::requests::Requests;
use super::revision::TaskId;
use super::tasks::Tasks;

#[derive(Default)]
pub(super) struct Idleness {
    interval: Interval<300>,
    /// By stage: the activity of its clock peers at the last review.
    earlier: BTreeMap<usize, Activity>,
}

/// The stages whose clocks meet those of these tasks.
fn peers_of(tasks: &Tasks, ids: &BTreeSet<TaskId>) -> BTreeSet<usize> {
    let stages = ids.iter().map(|(stage, _)| &tasks.revision.plan.stages[*stage]);
    stages.flat_map(|stage| &stage.clock_peers).copied().collect()
}

impl Idleness {
    pub(super) fn review(
        &mut self,
        tasks: &mut Tasks,
        requests: &mut Requests,
        is_resting: bool,
        now: Now,
    ) -> Result {
        let slowness = if is_resting { 7 } else { 1 };
        if !requests.is_asking(Purpose::Idleness) && self.interval.is_due_slowed(slowness, now) {
            requests.ask(Purpose::Idleness, query(tasks, now));
        }
        if let Some(answer) = requests.take_answer(Purpose::Idleness)? {
            let following = mark_idle_partitions(tasks, &answer, now);
            self.follow_peers(tasks, &following, &answer, now);
        }
        Ok(())
    }

    fn follow_peers(
        &mut self,
        tasks: &mut Tasks,
        following: &BTreeSet<TaskId>,
        answer: &Answer,
        now: Now,
    ) {
        let notes = notes::of_stages(tasks, &peers_of(tasks, following), answer);
        let activity_of = |stage: usize| {
            let peers = &tasks.revision.plan.stages[stage].clock_peers;
            let of_peers = notes.iter().filter(|((peer, _), _)| peers.contains(peer));
            (stage, of_peers.fold(Activity::default(), |all, (_, note)| all.and(note.activity)))
        };
        let stages = BTreeSet::from_iter(following.iter().map(|(stage, _)| *stage));
        let present = BTreeMap::from_iter(stages.into_iter().map(activity_of));
        for active in tasks.active.values_mut().filter(|active| following.contains(&active.id)) {
            let earlier = self.earlier.get(&active.id.0).unwrap_or(&Activity::UNKNOWN);
            let highest = present[&active.id.0].watermark().min(earlier.watermark());
            let busy = present[&active.id.0].busy.or(earlier.busy).map(|_| highest);
            active.task.follow(Activity { busy, highest }, now.wall);
        }
        self.earlier = present;
    }
}

fn query(tasks: &Tasks, now: Now) -> Query {
    let (mut ends, mut may_follow) = (BTreeSet::new(), BTreeSet::new());
    for active in tasks.active.values() {
        let quiet = active.task.quiet_partitions(now.wall);
        let has_peers = !tasks.revision.plan.stages[active.id.0].clock_peers.is_empty();
        if has_peers && (!quiet.is_empty() || active.task.activity().busy.is_none()) {
            may_follow.insert(active.id);
            ends.extend(quiet);
        }
    }
    let notes = notes::to_ask_for(tasks, &peers_of(tasks, &may_follow));
    Query { ends: ends.into_iter().collect(), notes, ..Query::default() }
}

/// Returns the tasks that have an idle partition, or no busy one.
fn mark_idle_partitions(tasks: &mut Tasks, answer: &Answer, now: Now) -> BTreeSet<TaskId> {
    let mut following = BTreeSet::new();
    for active in tasks.active.values_mut().filter(|active| !active.task.has_work()) {
        if tasks.revision.plan.stages[active.id.0].clock_peers.is_empty() {
            continue;
        }
        let mut idle = active.task.quiet_partitions(now.wall);
        idle.retain(|partition| {
            let (input, end) = (active.inputs.get(partition), answer.ends.get(partition));
            input.is_none_or(|input| match end {
                Some(end) => input.position.offset >= *end,
                None => input.has_vanished && input.queued_bytes() == 0,
            })
        });
        active.task.set_idle(&idle);
        tasks.is_dirty |= active.committed_note != Some(active.note());
        if !idle.is_empty() || active.task.activity().busy.is_none() {
            following.insert(active.id);
        }
    }
    following
}
