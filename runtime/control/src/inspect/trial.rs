//! What previews and replays share: a turn to run, functions that log apart, and a summary.

use std::time::{Duration, Instant};

use brooklet_engine::inspect::{self, Outcome};
use brooklet_formats::Payloads;
use brooklet_record::time::Time;
use brooklet_record::{Record, RecordLine};
use brooklet_sandbox::Journal;
use tokio::sync::OwnedSemaphorePermit;

use super::letters::rejection_of;
use super::logs::{LogFilter, read_journal};
use crate::plans::Prepared;
use crate::types::inspect::Trial;
use crate::{Control, Error, ErrorKind};

const RUN_TIME: Duration = Duration::from_secs(15);
const WAIT_FOR_TURN: Duration = Duration::from_secs(30);
const SHOWN_RECORDS: usize = 20;
const SHOWN_BYTES: usize = 1 << 20;
const SHOWN_LINES: usize = 50;

/// Whoever does the work holds this, since work goes on when its client has left.
pub(super) async fn take_turn(control: &Control) -> Result<OwnedSemaphorePermit, Error> {
    let turn = control.inspection.trials.clone().acquire_owned();
    tokio::time::timeout(WAIT_FOR_TURN, turn).await.ok().and_then(Result::ok).ok_or_else(|| {
        let detail = "this node is busy with other previews and replays; try again";
        Error::new(ErrorKind::Busy, detail)
    })
}

/// The node that a trial runs on.
pub(super) struct Host {
    node: String,
    payloads: Payloads,
}

impl Host {
    pub(super) fn of(control: &Control) -> Host {
        Host { node: control.data_dir.node_id.clone(), payloads: control.schemas.payloads() }
    }
}

/// Blocks while `run` runs the plan on fresh instances of its functions.
pub(super) fn run(
    Prepared { plan, mut modules }: Prepared,
    Host { node, payloads }: &Host,
    now: Time,
    run: impl FnOnce(inspect::Trial) -> Outcome,
) -> (Trial, Outcome) {
    let journal = Journal::default();
    modules.set_journal(journal.clone());
    let outcome = match modules.instantiate(&plan) {
        Ok(functions) => {
            let began = Instant::now();
            let is_overdue = Box::new(move || began.elapsed() > RUN_TIME);
            run(inspect::Trial {
                plan: plan.clone(),
                functions,
                payloads: payloads.clone(),
                now,
                is_overdue,
            })
        }
        Err(cause) => Outcome { halted: Some(cause), ..Outcome::default() },
    };
    let outputs =
        first(outcome.written.iter(), |written| bytes_of(&written.record)).map(|written| {
            RecordLine { sink: Some(written.sink.clone()), ..written.record.row().into() }
        });
    let failures = first(outcome.failures.iter(), |failed| {
        bytes_of(&failed.record) + failed.partner.as_ref().map_or(0, Vec::len)
    });
    let filter = LogFilter { limit: SHOWN_LINES, ..LogFilter::default() };
    let summary = Trial {
        written: outcome.written.len() as u64,
        late: outcome.late,
        failed: outcome.failed,
        outputs: outputs.collect(),
        failures: failures.map(rejection_of).collect(),
        halted: outcome.halted.clone(),
        logs: read_journal(&journal, &plan.pipeline.name, node, &filter).items,
    };
    (summary, outcome)
}

pub(super) fn bytes_of(record: &Record) -> usize {
    record.row().bytes()
}

/// As many of `items` as an answer shows. The one that passes the bound on bytes is the last.
pub(super) fn first<T>(
    items: impl Iterator<Item = T>,
    bytes_of: impl Fn(&T) -> usize,
) -> impl Iterator<Item = T> {
    let mut bytes = 0;
    items.take(SHOWN_RECORDS).take_while(move |item| {
        let has_room = bytes < SHOWN_BYTES;
        bytes += bytes_of(item);
        has_room
    })
}
