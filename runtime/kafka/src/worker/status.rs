//! Keeps a worker's report up to date.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use brooklet_engine::Checkpoint;
use brooklet_record::fields::Spelling;
use brooklet_record::time::Time;

use super::every::Every;
use super::lag::Places;
use super::session::Session;
use super::slot::Slot;
use super::stalls::Stalls;
use crate::cluster::Mark;
use crate::{Cluster, Partition, Report, TaskId, TaskReport, lock, now};

/// Rates are taken over this long, which is several commits.
const RATE_WINDOW: Duration = Duration::from_secs(5);

pub(super) struct Status {
    review: Every,
    /// By changelog, which unlike a task's id is the same in every revision.
    tracks: BTreeMap<Partition, Track>,
    /// Where the inputs end. It is asked for only while no fetch tells it.
    ends: BTreeMap<Partition, i64>,
    ends_review: Every,
    pub(super) stalls: Stalls,
    /// Of the directions that the worker last took up. A later one lets it try again.
    pub(super) attempt: u64,
    /// Why the last question to Kafka got no answer.
    pub(super) trouble: Option<String>,
}

struct Track {
    began: Time,
    places: Places,
    history: VecDeque<(Instant, Totals)>,
    report: TaskReport,
}

#[derive(Clone)]
struct Totals {
    read: u64,
    written: u64,
    given: BTreeMap<String, u64>,
}

impl Totals {
    fn of(checkpoint: &Checkpoint) -> Totals {
        let given = checkpoint.steps.iter().map(|(step, counters)| (step.clone(), counters.given));
        let (read, written) = (checkpoint.counters.read, checkpoint.counters.written);
        Totals { read, written, given: given.collect() }
    }
}

impl Default for Status {
    fn default() -> Status {
        Status {
            review: Every::millis(250),
            tracks: BTreeMap::new(),
            ends: BTreeMap::new(),
            ends_review: Every::millis(1_000),
            stalls: Stalls::default(),
            attempt: 0,
            trouble: None,
        }
    }
}

impl Status {
    pub(super) fn hasten(&mut self) {
        self.review.hasten();
    }

    fn ask_for_ends(&mut self, cluster: &Cluster, partitions: BTreeSet<Partition>) {
        let is_new = partitions.iter().any(|partition| !self.ends.contains_key(partition));
        if !partitions.is_empty() && (self.ends_review.is_due() || is_new) {
            let partitions: Vec<_> = partitions.into_iter().collect();
            let answers = cluster.offsets(&partitions, Mark::End).unwrap_or_default();
            for partition in partitions {
                let end = self.ends.entry(partition.clone()).or_insert(0);
                *end = answers.get(&partition).copied().unwrap_or(*end);
            }
        }
    }

    /// The tasks that a failed worker had, with the lag that they have by now.
    pub(super) fn stopped_tasks(&mut self, cluster: &Cluster) -> Vec<TaskReport> {
        let inputs = self.tracks.values().flat_map(|track| track.places.partitions());
        self.ask_for_ends(cluster, inputs.cloned().collect());
        let stopped = |track: &mut Track| {
            let mut report = TaskReport {
                read_per_second: 0.0,
                written_per_second: 0.0,
                given_per_second: BTreeMap::new(),
                ..track.report.clone()
            };
            let end_of = |partition: &Partition| self.ends.get(partition).copied();
            track.places.measure(end_of, (track.began, now()), &mut report);
            report
        };
        self.tracks.values_mut().map(stopped).collect()
    }
}

impl Track {
    fn follow(&mut self, slot: &Slot, instant: Instant) {
        let checkpoint = &slot.committed.task;
        let totals = Totals::of(checkpoint);
        self.history.retain(|(then, _)| instant - *then <= RATE_WINDOW);
        self.history.push_back((instant, totals));
        let ((then, earlier), (_, totals)) =
            (&self.history[0], &self.history[self.history.len() - 1]);
        let seconds = (instant - *then).as_secs_f64().max(1.0);
        let rate = |total: u64, earlier: u64| total.saturating_sub(earlier) as f64 / seconds;
        let step_rate = |(step, given): (&String, &u64)| {
            (step.clone(), rate(*given, earlier.given.get(step).copied().unwrap_or(0)))
        };
        let (watermark, held_by) = slot.task.watermark();
        self.report = TaskReport {
            counters: checkpoint.counters,
            steps: checkpoint.steps.clone(),
            findings: checkpoint.findings.clone(),
            read_per_second: rate(totals.read, earlier.read),
            written_per_second: rate(totals.written, earlier.written),
            given_per_second: totals.given.iter().map(step_rate).collect(),
            watermark: watermark.finite(),
            held_by,
            ..std::mem::take(&mut self.report)
        };
    }
}

impl Session<'_> {
    pub(super) fn review_status(&mut self) {
        if self.status.review.is_due() {
            let inputs = self.tasks.slots.values().flat_map(|slot| {
                let is_told = |input: &Partition| {
                    slot.reading.contains(input) && self.reader.known_end(input).is_some()
                };
                let existing = slot.positions.keys().filter(|it| !slot.vanished.contains(*it));
                existing.filter(move |input| !is_told(input))
            });
            let untold = inputs.cloned().collect();
            self.status.ask_for_ends(&self.job.cluster, untold);
            self.review_stalls();
            self.publish_status();
        }
    }

    pub(super) fn publish_status(&mut self) {
        let (instant, now) = (Instant::now(), now());
        let mut earlier = std::mem::take(&mut self.status.tracks);
        for slot in self.tasks.slots.values() {
            let mut track = earlier.remove(&slot.changelog).unwrap_or_else(|| Track {
                began: now,
                places: Places::default(),
                history: VecDeque::new(),
                report: self.named(slot.id),
            });
            track.follow(slot, instant);
            track.places.follow(slot, now);
            let end_of = |partition: &Partition| {
                self.reader.known_end(partition).max(self.status.ends.get(partition).copied())
            };
            track.places.measure(end_of, (track.began, now), &mut track.report);
            let to_look_at = self.tasks.orders.redrive_to.iter().map(|(partition, end)| {
                let reached = slot.committed.redriven.get(partition).unwrap_or(&0);
                (end - reached).max(0).unsigned_abs()
            });
            track.report.redrive_remaining = to_look_at.sum();
            self.status.tracks.insert(slot.changelog.clone(), track);
        }
        let restoring = self.tasks.restores.iter().map(|(id, restore)| TaskReport {
            restore_remaining: Some(restore.remaining()),
            ..self.named(*id)
        });
        let running = self.status.tracks.values().map(|track| track.report.clone());
        *lock(&self.link.running) = self.tasks.slots.keys().copied().collect();
        *lock(&self.link.report) = Report {
            notices: self.notices(),
            revision: self.job.revision,
            paused: self.tasks.orders.paused,
            tasks: running.chain(restoring).collect(),
            ..Report::default()
        };
        self.link.reported.store(self.serial, Ordering::Release);
    }

    fn notices(&self) -> Vec<String> {
        let expiring = self.tasks.transaction.expiring_sinks.iter().map(|sink| {
            let sink = &self.job.plan.pipeline.sinks[*sink];
            format!(
                "sink {:?} writes results that are older than the retention of {:?}, so Kafka will soon delete them; \
                 raise retention.ms, or set timestamp = \"now\"",
                sink.name, sink.topic
            )
        });
        let waiting = self.tasks.awaited_revision().map(|revision| {
            format!("tasks on node {} wait for it to load revision {revision}", self.job.node_id)
        });
        let as_written = (self.job.plan.keys.spelling == Spelling::AsWritten).then(|| {
            "it has state from release 0.1.0 under keys such as 42.0 or {\"b\": 1}, so numbers and \
             objects stay apart by how they are written until it is reset"
                .to_owned()
        });
        let stalls = self.status.stalls.notices();
        expiring
            .chain(waiting)
            .chain(as_written)
            .chain(stalls)
            .chain(self.status.trouble.clone())
            .collect()
    }

    fn named(&self, (stage, task): TaskId) -> TaskReport {
        TaskReport {
            stage: self.job.plan.stages[stage].name.clone(),
            task,
            ..TaskReport::default()
        }
    }
}
