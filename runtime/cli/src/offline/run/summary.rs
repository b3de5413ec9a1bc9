//! What a run says at its end.

use anyhow::Result;
use brooklet_engine::local::Local;
use brooklet_engine::{Counters, Rejected};
use brooklet_plan::definition::Pipeline;
use brooklet_record::batch::Batch;
use brooklet_record::time::Span;
use serde_json::json;

use super::Args;
use crate::output::{note, printable};

const FAILURES_SHOWN: usize = 5;

/// It keeps its own counts: the engine's lack unreadable rows, and the batch in which it halted.
#[derive(Default)]
pub(super) struct Summary {
    pub(super) read: u64,
    written: u64,
    failed: u64,
    first_failures: Vec<String>,
    late: u64,
    /// The worst lateness, and where it was.
    latest: Option<(Span, String)>,
}

/// `FILE:LINE`, or the step for a record that no one line caused.
fn place(rejected: &Rejected) -> String {
    match &rejected.origin {
        Some(origin) => format!("{}:{}", origin.topic, origin.offset),
        None => format!("a record in {:?}", rejected.step),
    }
}

impl Summary {
    pub(super) fn add_written(&mut self, batch: &Batch) {
        self.written += batch.len() as u64;
    }

    pub(super) fn add_failure(&mut self, failed: &Rejected) {
        self.failed += 1;
        if self.first_failures.len() < FAILURES_SHOWN {
            // A crash's backtrace follows its first line, and is kept with the dead letter.
            let reason = failed.reason.lines().next().unwrap_or_default();
            let line = format!("{}: {}: {reason}", place(failed), failed.step);
            self.first_failures.push(printable(&line));
        }
    }

    pub(super) fn add_late(&mut self, late: &Rejected) {
        self.late += 1;
        let lateness = late.lateness.unwrap_or_default();
        if self.latest.as_ref().is_none_or(|(worst, _)| lateness > *worst) {
            self.latest = Some((lateness, place(late)));
        }
    }

    /// Prints failures, hints, the error that ended the run and, last, the counts.
    /// Returns whether the run succeeded.
    pub(super) fn report(
        &self,
        args: &Args,
        pipeline: &Pipeline,
        local: &Local,
        outcome: Result<()>,
    ) -> bool {
        let Summary { read, written, late, failed, .. } = *self;
        let Counters { skipped, missed, .. } = local.counters();
        let steps = local.step_counters();
        self.first_failures.iter().for_each(note);
        if let more @ 1.. = failed - self.first_failures.len() as u64 {
            let kept = match &args.dead_letters {
                Some(path) => format!("see {}", path.display()),
                None => "--dead-letters FILE keeps them all".into(),
            };
            note(format_args!("and {more} more failures; {kept}"));
        }
        self.hint_at_lateness(args, pipeline, read);
        let mistakes = local.findings().notices(&steps);
        mistakes.iter().for_each(|mistake| note(format_args!("hint: {}", printable(mistake))));
        if read > 0 && written + late + failed == 0 && mistakes.is_empty() && outcome.is_ok() {
            note(
                "hint: nothing reached a sink; check the fields that steps name, \
                 or see what passes one with --trace STEP",
            );
        }
        for (step, counters) in &steps {
            for (reason, count) in counters.skipped.iter() {
                note(format_args!("note: {step:?} skipped {count}, {}", reason.describe()));
            }
        }
        if missed > 0 {
            note(format_args!("note: lookups that found no row: {missed}"));
        }
        if let Err(error) = &outcome {
            note(format_args!("error: {error:#}"));
        }
        let is_mostly_lost = (late + failed) * 2 > read;
        if outcome.is_ok() && is_mostly_lost {
            note("error: over half of the records were late or failed");
        }
        let is_ok = outcome.is_ok() && !is_mostly_lost && !(args.strict && late + failed > 0);
        if args.json {
            note(json!({
                "ok": is_ok,
                "read": read,
                "written": written,
                "late": late,
                "failed": failed,
                "skipped": skipped,
                "missed": missed,
                "worst_lateness_ms": self.latest.as_ref().map(|(lateness, _)| lateness.0),
            }));
        } else {
            note(format_args!("{read} read, {written} written, {late} late, {failed} failed"));
        }
        is_ok
    }

    fn hint_at_lateness(&self, args: &Args, pipeline: &Pipeline, read: u64) {
        let Some((worst, place)) = &self.latest else { return };
        let graces = pipeline.sources.iter().map(|source| source.grace.0);
        let enough = Span(graces.max().unwrap_or(0).saturating_add(worst.0));
        if self.late * 2 > read {
            note(format_args!(
                "hint: most rows were late, by up to {worst} ({place}): the input is not in time \
                 order. Do one of these:\n  \
                 pass --sort, which orders each file by time first\n  \
                 set clock = \"key\" on the window step, if each key's own rows are in order\n  \
                 give the source a longer grace, of {enough}"
            ));
        } else {
            let keep = if args.late.is_none() { " --late FILE keeps them." } else { "" };
            note(format_args!(
                "hint: records were late by up to {worst} ({place}). A grace of {enough} on \
                 the source, or --sort, would count them.{keep}"
            ));
        }
    }
}
