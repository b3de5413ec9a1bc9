//! Runs one node: feeds its operator, moves its watermark, and finds the record behind a crash.

use brooklet_formats::Wanted;
use brooklet_plan::Operation;
use brooklet_record::batch::Batch;
use brooklet_record::time::Time;

use super::TaskError;
use super::backlog::Backlog;
use super::failures::{Policy, Streak};
use crate::Progress;
use crate::findings::NodeFindings;
use crate::operators::{Context, Operator, Stop};
use crate::repartition::Inbox;

/// The most records, or due windows and timers, in one piece of work.
const PIECE: usize = 8192;
/// A node yields once it has given this much, so that later nodes can pass it on.
const OUTPUT_ROWS: usize = PIECE;
const OUTPUT_BYTES: usize = 8 << 20;

/// How far a node's output has come.
#[derive(Clone, Copy, Debug)]
pub(super) struct Frontier {
    pub(super) progress: Progress,
    /// Records of a lower order will not come any more.
    pub(super) floor: u32,
}

pub(super) struct RunningNode {
    pub(super) operator: Box<dyn Operator>,
    pub(super) inbox: Option<Inbox>,
    pub(super) backlog: Backlog,
    pub(super) findings: NodeFindings,
    /// The watermark up to which the operator has been told to act.
    pub(super) watermark: Time,
    pub(super) outgoing: Frontier,
    /// As in its checkpoint.
    pub(super) missed_through: Option<Time>,
    /// It has work that it could do now.
    pub(super) unfinished: bool,
    /// The schema that its next record waits for.
    pub(super) awaited: Option<Wanted>,
    pace: Pace,
    streak: Streak,
}

/// How much to try in one piece.
struct Pace {
    size: usize,
    /// Lowered by a time-out, so that a slow function does not run into one in every batch.
    ceiling: usize,
    /// How many more pieces go singly, after a crash.
    isolating: usize,
}

impl Pace {
    fn limit(&self) -> usize {
        if self.isolating > 0 { 1 } else { self.size.min(self.ceiling) }
    }

    fn succeeded(&mut self, tried: usize, done: usize) {
        if self.isolating > 0 {
            self.isolating -= 1;
        } else if done < tried {
            self.size = (2 * done).max(8);
        } else {
            self.size = (2 * self.size).min(PIECE);
            self.ceiling = (self.ceiling + 1).min(PIECE);
        }
    }

    fn crashed(&mut self, tried: usize, timed_out: bool) {
        self.isolating = tried;
        if timed_out {
            self.ceiling = (tried / 4).max(1);
        }
    }
}

impl RunningNode {
    pub(super) fn new(
        operator: Box<dyn Operator>,
        backlog: Backlog,
        findings: NodeFindings,
        watermark: Time,
        outgoing: Frontier,
    ) -> RunningNode {
        let pace = Pace { size: PIECE, ceiling: PIECE, isolating: 0 };
        RunningNode {
            operator,
            inbox: None,
            backlog,
            findings,
            watermark,
            outgoing,
            missed_through: None,
            unfinished: true,
            awaited: None,
            pace,
            streak: Streak::default(),
        }
    }

    /// Does at least one piece of work, if there is any, and returns the records that it gave.
    pub(super) fn run(
        &mut self,
        incoming: Frontier,
        cx: &mut Context<'_>,
    ) -> Result<Batch, TaskError> {
        self.backlog.admit(incoming.floor, self.watermark, incoming.progress.watermark);
        let mut given = Batch::default();
        self.awaited = None;
        let (mut has_worked, rejected_before) = (false, cx.output.rejected());
        loop {
            // What is due before the next record comes first. Finding nothing due is also what
            // moves the outgoing watermark, so the node yields only after this.
            let had_due_work = self.advance(incoming, cx)?;
            self.collect(cx, &mut given);
            has_worked |= had_due_work;
            self.unfinished = had_due_work
                || self.backlog.next().is_some_and(|next| next.order <= incoming.floor);
            let has_given_enough = given.bytes() >= OUTPUT_BYTES
                || given.len() + (cx.output.rejected() - rejected_before) >= OUTPUT_ROWS;
            let must_yield = || has_given_enough || self.awaited.is_some() || (cx.interrupted)();
            if !self.unfinished || (has_worked && must_yield()) {
                self.outgoing.floor = self.floor(incoming);
                return Ok(given);
            }
            if !had_due_work {
                self.receive(incoming, cx)?;
                self.collect(cx, &mut given);
                has_worked = true;
            }
        }
    }

    fn collect(&mut self, cx: &mut Context<'_>, given: &mut Batch) {
        if let Some(last) = cx.given.stamps.last() {
            let outgoing = &mut self.outgoing.progress;
            outgoing.watermark = outgoing.watermark.max(last.watermark);
            given.append(std::mem::take(&mut cx.given));
        }
    }

    fn floor(&self, incoming: Frontier) -> u32 {
        self.backlog.next().map_or(incoming.floor, |next| next.order.min(incoming.floor))
    }

    /// Does one piece of what is due before the next record, and returns whether there was any.
    fn advance(&mut self, incoming: Frontier, cx: &mut Context<'_>) -> Result<bool, TaskError> {
        let target = self.backlog.next().map_or(incoming.progress, |next| Progress {
            watermark: next.watermark.min(incoming.progress.watermark),
            idle: false,
        });
        self.watermark = self.watermark.max(target.watermark);
        let progress = Progress { watermark: self.watermark, ..target };
        (cx.limit, cx.isolating) = (self.pace.limit(), self.pace.isolating > 0);

        let advanced = self.operator.advance(progress, cx);
        if matches!(advanced, Ok(0)) {
            let outgoing = self.operator.outgoing(progress, cx);
            let watermark = outgoing.watermark.max(self.outgoing.progress.watermark);
            self.outgoing.progress = Progress { watermark, ..outgoing };
            return Ok(false);
        }
        // What failed here was a timer or a merge, which is no record to put back.
        cx.failures.iter_mut().for_each(|failed| failed.rejected.place = None);
        let order = self.floor(incoming);
        cx.given.stamps.iter_mut().for_each(|stamp| stamp.order = order);
        self.outgoing.progress.idle = false;
        let tried = *advanced.as_ref().unwrap_or(&cx.limit);
        self.settle(tried, advanced, cx).map(|()| true)
    }

    fn receive(&mut self, incoming: Frontier, cx: &mut Context<'_>) -> Result<(), TaskError> {
        let limits = (cx.limit, cx.call_bytes(), incoming.floor);
        let envelope = match cx.node.operation {
            Operation::Source { source, .. } => {
                cx.setup.plan.pipeline.sources[source].value.as_deref()
            }
            _ => None,
        };
        let (lent, received) = self.backlog.offer(limits, |batch| {
            cx.isolating |= batch.len() == 1;
            self.findings.look_at(batch, envelope);
            self.operator.receive(batch, cx)
        });
        // A parameter may name a field that the function writes.
        if let Operation::Call { function, .. } | Operation::Process { function } =
            cx.node.operation
            && cx.setup.plan.functions[function].sql.is_none()
        {
            self.findings.look_at(&cx.given, None);
        }
        cx.tally.received += *received.as_ref().unwrap_or(&0) as u64;
        self.settle(lent, received, cx)
    }

    fn settle(
        &mut self,
        tried: usize,
        result: Result<usize, Stop>,
        cx: &mut Context<'_>,
    ) -> Result<(), TaskError> {
        match &result {
            Ok(done) => self.pace.succeeded(tried, *done),
            Err(Stop::Crash(crash)) => self.pace.crashed(tried, crash.timed_out),
            Err(Stop::Wait(wanted)) => self.awaited = Some(wanted.clone()),
            Err(Stop::State(_) | Stop::Halt(_)) => {}
        }
        let done = match result {
            Err(Stop::State(error)) => return Err(error.into()),
            Err(Stop::Halt(cause)) => return Err(TaskError::Halted(cause)),
            other => other.unwrap_or(0),
        };
        let policy =
            Policy { on_error: cx.node.on_error, max_errors: cx.setup.plan.pipeline.max_errors };
        self.streak.settle(std::mem::take(&mut cx.failures), done, &policy, cx.counters, cx.output)
    }
}
