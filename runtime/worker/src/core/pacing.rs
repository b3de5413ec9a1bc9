//! Reading a backlog in order of time, which Flink calls watermark alignment.
//!
//! Windows and joins keep their state until the slowest partition has passed it. If one partition
//! ran ahead through a backlog, that state would grow with the backlog's length. So among this
//! worker's partitions that share a watermark and have a backlog, only the slowest is handed to
//! its task. While several tasks work at once, each may lead by one more run. Other workers are known only by their committed notes, so a partition may lead theirs
//! by two seconds of reading.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_record::time::Time;

use super::error::Result;
use super::interval::Interval;
use super::notes;
use super::protocol::{Now, Purpose, Query};
use super::requests::Requests;
use super::revision::TaskId;
use super::tasks::Tasks;

/// News of other workers is up to a commit and a review old, which this many reviews cover.
const REVIEWS_OF_LEAD: usize = 6;

/// Holds back each input that is ahead of another with a backlog.
pub(super) fn hold_those_ahead(tasks: &mut Tasks) {
    let stages = &tasks.revision.plan.stages;
    // Names the partitions that share a watermark with a task's.
    let group = |(stage, _): TaskId| stages[stage].clock_peers.first().copied();
    let mut slowest: BTreeMap<usize, Time> = BTreeMap::new();
    for (group, behind) in tasks.active.values().filter_map(|it| group(it.id).zip(it.behind())) {
        let lowest = slowest.entry(group).or_insert(behind);
        *lowest = behind.min(*lowest);
    }
    for active in tasks.active.values_mut() {
        let lowest = group(active.id).and_then(|group| slowest.get(&group)).unwrap_or(&Time::END);
        for ((topic, number), input) in &mut active.inputs {
            let reached = match tasks.width {
                1 => active.task.highest_time(topic, *number),
                _ => input.time_before_last_run,
            };
            input.is_held = match input.is_inbox {
                true => active.newest_input > tasks.revision.number,
                false => input.outruns_others || reached > *lowest,
            };
        }
    }
}

/// Compares this worker's partitions with those of the others.
#[derive(Default)]
pub(super) struct Pacing {
    interval: Interval<300>,
}

impl Pacing {
    pub(super) fn review(
        &mut self,
        tasks: &mut Tasks,
        requests: &mut Requests,
        now: Now,
    ) -> Result {
        let stages = &tasks.revision.plan.stages;
        if stages.iter().all(|stage| stage.clock_peers.is_empty()) {
            return Ok(());
        }
        let peers = || -> BTreeSet<usize> {
            let behind = tasks.active.values().filter(|active| active.behind().is_some());
            behind.flat_map(|active| &stages[active.id.0].clock_peers).copied().collect()
        };
        if !requests.is_asking(Purpose::Pacing) && self.interval.is_due(now) {
            let notes = notes::to_ask_for(tasks, &peers());
            requests.ask(Purpose::Pacing, Query { notes, ..Query::default() });
        }
        let Some(answer) = requests.take_answer(Purpose::Pacing)? else { return Ok(()) };
        let mut notes = notes::of_stages(tasks, &peers(), &answer);
        notes.retain(|id, _| !tasks.active.contains_key(id));
        for active in tasks.active.values_mut() {
            let peers = &stages[active.id.0].clock_peers;
            let of_peers = notes.iter().filter(|((stage, _), _)| peers.contains(stage));
            let slowest = of_peers.filter_map(|(_, note)| note.behind).min().unwrap_or(Time::END);
            for ((topic, number), input) in &mut active.inputs {
                let times = &mut input.recent_times;
                times.push_back(active.task.highest_time(topic, *number));
                let earlier = (times.len() > REVIEWS_OF_LEAD).then(|| times.pop_front());
                input.outruns_others = earlier.flatten().is_some_and(|earlier| earlier > slowest);
            }
        }
        Ok(())
    }
}
