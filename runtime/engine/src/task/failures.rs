//! `on_error` and `max_errors`: what becomes of failed records, and when they stop a pipeline.

use brooklet_plan::definition::OnError;

use super::TaskError;
use crate::operators::Failed;
use crate::{Counters, Output, Rejected};

/// What a time-out counts as, since each one costs the whole time limit.
const TIME_OUT_WEIGHT: u32 = 100;

/// The failures in a row at one node.
#[derive(Debug, Default)]
pub(super) struct Streak {
    weight: u32,
    first: String,
}

pub(super) struct Policy {
    pub(super) on_error: OnError,
    pub(super) max_errors: Option<u32>,
}

impl Streak {
    /// Settles the failures among `handled` records, the rest of which succeeded.
    pub(super) fn settle(
        &mut self,
        mut failures: Vec<Failed>,
        handled: usize,
        policy: &Policy,
        counters: &mut Counters,
        output: &mut Output,
    ) -> Result<(), TaskError> {
        failures.sort_by_key(|failed| failed.index);
        let mut next = 0;
        for Failed { index, timed_out, mut rejected } in failures {
            if index > next || self.weight == 0 {
                *self = Streak { weight: 0, first: describe(&rejected) };
            }
            next = index + 1;
            self.weight = self.weight.saturating_add(if timed_out { TIME_OUT_WEIGHT } else { 1 });
            let stop = |cause| TaskError::StepFailed { step: rejected.step.clone(), cause };
            if policy.on_error == OnError::Halt {
                let failure = describe(&rejected);
                return Err(stop(format!("failed under on_error = \"halt\": {failure}")));
            }
            if let Some(most) = policy.max_errors.filter(|most| self.weight >= *most) {
                let first = &self.first;
                return Err(stop(format!(
                    "reached max_errors, {most} failures in a row; the first: {first}"
                )));
            }
            counters.failed += 1;
            rejected.skipped = policy.on_error == OnError::Skip;
            output.failed.push(rejected);
        }
        if handled > next {
            self.weight = 0;
        }
        Ok(())
    }
}

/// Without the backtrace that may follow a reason's first line.
fn describe(rejected: &Rejected) -> String {
    let reason = rejected.reason.lines().next().unwrap_or_default();
    match &rejected.origin {
        Some(at) => {
            format!("{reason} ({}, partition {}, offset {})", at.topic, at.partition, at.offset)
        }
        None => reason.into(),
    }
}
