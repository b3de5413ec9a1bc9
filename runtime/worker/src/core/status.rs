//! What a worker reports about its tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use brooklet_kafka::{Partition, TopicUuid};
use brooklet_record::fields::Spelling;

use super::hold::{BLOCKED_AFTER, Blocked};
use super::interval::Interval;
use super::lag::TaskFigures;
use super::outbox::Outbox;
use super::protocol::{Now, Offsets, Purpose, Query};
use super::requests::Requests;
use super::revision::TaskId;
use super::tasks::Tasks;
use crate::{Report, TaskReport};

#[derive(Default)]
pub(super) struct Status {
    pub(super) interval: Interval<250>,
    /// By changelog, which unlike a task's id is the same in every revision.
    figures: BTreeMap<Partition, TaskFigures>,
    /// Where the inputs end, as fetches have told, or else as was asked.
    ends: Offsets,
    ends_interval: Interval<1_000>,
    /// Those whose ends were last asked for.
    asked: BTreeSet<Partition>,
    blocked: Blocked,
    /// Why it cannot fetch, or is not in its group.
    pub(super) trouble: Option<String>,
    pub(super) reads_are_throttled: bool,
}

impl Status {
    /// A report costs by its tasks, so one of many is made less often.
    pub(super) fn is_due(&mut self, tasks: &Tasks, now: Now) -> bool {
        self.interval.is_due_slowed(1 + (tasks.active.len() / 200).min(3) as u32, now)
    }

    /// Looks up the ends of `untold`, which no fetch tells.
    fn follow_ends(&mut self, untold: BTreeSet<Partition>, requests: &mut Requests, now: Now) {
        if let Ok(Some(answer)) = requests.take_answer(Purpose::Lag) {
            self.ends.extend(answer.ends);
        }
        // An end that is not being followed would make the lag look smaller than it is.
        if requests.trouble.is_some() || self.trouble.is_some() {
            self.ends.clear();
        }
        let may_ask = !untold.is_empty() && !requests.is_asking(Purpose::Lag);
        if may_ask && (self.ends_interval.is_due(now) || !untold.is_subset(&self.asked)) {
            let ends = untold.iter().cloned().collect();
            requests.ask(Purpose::Lag, Query { ends, ..Query::default() });
            self.asked = untold;
        }
    }

    /// The tasks that a failed worker had, with the lag that they have by now.
    pub(super) fn stopped_tasks(&mut self, requests: &mut Requests, now: Now) -> Vec<TaskReport> {
        // It fetches nothing now, so only its look-ups tell whether Kafka answers.
        self.trouble = None;
        let inputs = self.figures.values().flat_map(|figures| figures.positions.keys());
        self.follow_ends(inputs.cloned().collect(), requests, now);
        let stopped = |figures: &mut TaskFigures| {
            figures.measure(&self.ends, now.wall);
            let (read_per_second, written_per_second, given_per_second) = Default::default();
            TaskReport {
                read_per_second,
                written_per_second,
                given_per_second,
                ..figures.report.clone()
            }
        };
        self.figures.values_mut().map(stopped).collect()
    }

    pub(super) fn report(&mut self, tasks: &Tasks, requests: &mut Requests, now: Now) -> Report {
        let mut untold = BTreeSet::new();
        for (partition, input) in tasks.inputs().filter(|(_, input)| !input.is_closed()) {
            match input.known_end.filter(|_| input.is_fetching) {
                Some(end) => drop(self.ends.insert(partition.clone(), end)),
                None => drop(untold.insert(partition.clone())),
            }
        }
        self.follow_ends(untold, requests, now);
        let named = |(stage, task): TaskId| TaskReport {
            stage: tasks.revision.stage_name(stage).into(),
            task,
            ..TaskReport::default()
        };
        let mut earlier = std::mem::take(&mut self.figures);
        for active in tasks.active.values() {
            let figures = earlier.remove(&active.changelog);
            let mut figures = figures.unwrap_or_else(|| TaskFigures::new(named(active.id), now));
            figures.follow(active, now);
            figures.measure(&self.ends, now.wall);
            let report = &mut figures.report;
            report.hold = figures.hold.follow(active, &tasks.revision.plan, &self.blocked, now);
            let awaited = active.task.awaited_stages().into_iter();
            report.awaited_stages =
                awaited.map(|it| tasks.revision.stage_name(it).into()).collect();
            report.redriven = active.committed.redriven.clone();
            if TopicUuid::differ(active.committed.redriven_in, tasks.orders.redrive_in) {
                report.redriven.clear();
            }
            let to_look_at = tasks.orders.redrive_to.iter().map(|(partition, end)| {
                (end - report.redriven.get(partition).unwrap_or(&0)).max(0).unsigned_abs()
            });
            report.redrive_remaining = to_look_at.sum();
            self.figures.insert(active.changelog.clone(), figures);
        }
        let restoring = tasks.restoring.iter().map(|(id, task)| TaskReport {
            restore_remaining: Some(task.remaining()),
            ..named(*id)
        });
        // While Kafka or the registry does not answer, that is why nothing is read.
        let notices = match self.trouble(tasks, requests).map(|cause| format!("retrying: {cause}"))
        {
            Some(notice) => vec![notice],
            None => self.open_transactions(tasks, now),
        };
        Report {
            notices,
            revision: tasks.revision.number,
            paused: tasks.orders.paused,
            strays: tasks.exchange.strays,
            tasks: self.figures.values().map(|it| it.report.clone()).chain(restoring).collect(),
            ..Report::default()
        }
    }

    /// What it keeps trying, and fails at.
    pub(super) fn trouble(&self, tasks: &Tasks, requests: &Requests) -> Option<String> {
        let of_kafka = requests.trouble.as_ref().or(self.trouble.as_ref());
        of_kafka.cloned().or_else(|| tasks.registry_trouble())
    }

    /// Names the partitions that have long had records which a committed read cannot reach.
    fn open_transactions(&mut self, tasks: &Tasks, now: Now) -> Vec<String> {
        let restoring = tasks.restoring.values().filter(|task| task.remaining() > 0);
        let inputs = tasks.inputs().filter(|(_, input)| {
            input.is_fetching
                && !input.has_backlog()
                && input.known_end > Some(input.position.offset)
        });
        let blocked = (restoring.map(|task| (&task.changelog, task.position)))
            .chain(inputs.map(|(partition, input)| (partition, input.position.offset)));
        let since = |(partition, offset): (&Partition, i64)| {
            let unmoved = self.blocked.get(partition).filter(|(was, _)| *was == offset);
            (partition.clone(), unmoved.copied().unwrap_or((offset, now.uptime)))
        };
        self.blocked = blocked.map(since).collect();
        let long =
            self.blocked.iter().filter(|(_, (_, since))| now.uptime > *since + BLOCKED_AFTER);
        let notice = |((topic, number), (offset, _)): (&Partition, &(i64, Duration))| {
            format!(
                "partition {number} of {topic:?} cannot be read past offset {offset}, where a \
                 transaction is still open; if its producer has gone, end it with \
                 `kafka-transactions.sh abort --topic {topic} --partition {number} --start-offset {offset}`"
            )
        };
        long.map(notice).collect()
    }
}

/// What an operator should know about the revision and its results.
pub(super) fn notices(tasks: &Tasks, outbox: &Outbox, node: &str) -> Vec<String> {
    let plan = &tasks.revision.plan;
    let expiring = outbox.expiring_sinks.iter().map(|sink| {
        let sink = &plan.pipeline.sinks[*sink];
        format!(
            "sink {:?} writes results that are older than the retention of {:?}, so Kafka will soon delete them; \
             raise retention.ms, or leave out its \"timestamp\"",
            sink.name, sink.topic
        )
    });
    let waiting = tasks.awaited_revision();
    let waiting =
        waiting.map(|it| format!("tasks on node {node} wait for it to load revision {it}"));
    let as_written = (plan.keys.spelling == Spelling::AsWritten).then(|| {
        "it has state from release 0.1.0 under keys such as 42.0 or {\"b\": 1}, so numbers and \
         objects stay apart by how they are written until it is reset"
            .to_owned()
    });
    let unread =
        tasks.inputs().filter(|it| it.1.has_vanished).filter_map(|((topic, number), input)| {
            let offsets = input.known_end? - input.fetch_position().offset;
            (offsets > 0).then(|| {
                format!("partition {number} of {topic:?} was deleted with {offsets} offsets unread")
            })
        });
    let letters = tasks.configs.notice(&tasks.revision);
    expiring.chain(waiting).chain(as_written).chain(unread).chain(letters).collect()
}
