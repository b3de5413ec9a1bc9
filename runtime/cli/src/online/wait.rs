//! Waiting for the nodes to carry out a change, and saying how it ended.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::bail;
use brooklet_control::types::{Counters, PipelineState, PipelineStatus};
use brooklet_record::time::Span;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::client::Client;
use super::stop::Stop;
use crate::online::values::positive_span;
use crate::output::{note, print, print_json, printable};

/// How long a pipeline that runs, but has yet to commit any of its lag, is watched for a failure.
const PROBATION: Duration = Duration::from_secs(15);
/// A report of no lag may be older than the input, so one that comes with nothing read is doubted.
const LAG_GONE_AFTER: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[error("the state could not be moved, so the pipeline runs on as it was: {0}")]
pub(super) struct MoveFailed(String);

#[derive(clap::Args)]
pub(super) struct WaitArgs {
    /// How long to wait for every task to follow
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = positive_span)]
    timeout: Span,
    /// Print the pipeline's status as JSON
    #[arg(long)]
    json: bool,
}

impl WaitArgs {
    /// Waits for the change that was answered with `asked`, and reports the outcome.
    pub(super) fn follow(&self, client: &Client, asked: &PipelineStatus) -> anyhow::Result<()> {
        let timeout = self.timeout.to_duration();
        let mut status = settle(client, asked, timeout, &Stop::default())?;
        if status.settled && status.state == PipelineState::Running {
            status = first_failure(client, asked, &status, timeout)?.unwrap_or(status);
        }
        self.report(&status)
    }

    /// The same, and then waits for as long as it takes to finish.
    pub(super) fn follow_to_the_end(
        &self,
        client: &Client,
        asked: &PipelineStatus,
    ) -> anyhow::Result<()> {
        let mut status = settle(client, asked, self.timeout.to_duration(), &Stop::default())?;
        if status.settled {
            status = until_finished(client, status)?;
        }
        self.report(&status)
    }

    fn report(&self, status: &PipelineStatus) -> anyhow::Result<()> {
        for notice in &status.notices {
            note(format_args!("note: {}", printable(notice)));
        }
        if self.json {
            print_json(status)?;
        }
        let PipelineStatus { name, state, revision, .. } = status;
        match state {
            PipelineState::Failed => {
                bail!("revision {revision} of {name} failed{}", cause(status))
            }
            _ if !status.settled => bail!(
                "the change is registered, but after {} not every task has followed; {name} is \
                 {state}{}; follow it with `brooklet status {name}`",
                self.timeout,
                cause(status)
            ),
            _ if self.json => Ok(()),
            _ => Ok(print(headline(status))?),
        }
    }
}

/// The status once it has finished or failed. The bar is drawn only on a terminal.
fn until_finished(client: &Client, mut status: PipelineStatus) -> anyhow::Result<PipelineStatus> {
    let style =
        ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} records, {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let (name, revision, mut shown) =
        (status.name.clone(), status.revision, PipelineState::Running);
    while !(status.state == PipelineState::Failed
        || status.state == PipelineState::Finished && status.settled)
    {
        if let Some((read, lag)) = status.read().zip(status.lag) {
            bar.set_length(read + lag);
            bar.set_position(read);
        }
        if std::mem::replace(&mut shown, status.state) != status.state {
            bar.suspend(|| note(format_args!("{name} is {}{}", status.state, cause(&status))));
        }
        std::thread::sleep(Duration::from_millis(250));
        status = client.pipeline(&name)?;
        ensure_still_at(revision, &status)?;
    }
    Ok(status)
}

/// A pipeline that fails on its next record runs until it has read it, which is no success.
fn first_failure(
    client: &Client,
    asked: &PipelineStatus,
    running: &PipelineStatus,
    timeout: Duration,
) -> anyhow::Result<Option<PipelineStatus>> {
    let read = running.read();
    let was_behind = asked.lag > Some(0) && asked.read() == read;
    let level_from =
        Cell::new(Instant::now() + if was_behind { LAG_GONE_AFTER } else { Duration::ZERO });
    let is_proven = |now: &PipelineStatus| {
        if now.lag > Some(0) || !now.settled {
            level_from.set(Instant::now() + LAG_GONE_AFTER);
        }
        now.read() > read || (now.lag.is_some() && Instant::now() >= level_from.get())
    };
    let last = until(client, &running.name, timeout.min(PROBATION), &Stop::default(), is_proven)?;
    Ok((last.state == PipelineState::Failed).then_some(last))
}

/// Of a pipeline that is running, paused or finished.
pub(super) fn headline(status: &PipelineStatus) -> String {
    let PipelineStatus { name, state, revision, .. } = status;
    match state {
        PipelineState::Running => format!("{name} is running revision {revision}"),
        PipelineState::Finished => {
            let Counters { read, written, late, failed, .. } = status.counters.unwrap_or_default();
            format!(
                "{name} has finished: {read} read, {written} written, {late} late, {failed} failed"
            )
        }
        _ => format!("{name} is {state} at revision {revision}"),
    }
}

/// To follow the state. A guest's backtrace keeps its lines.
pub(super) fn cause(status: &PipelineStatus) -> String {
    let Some(cause) = &status.cause else { return String::new() };
    format!(": {}", cause.lines().map(printable).collect::<Vec<_>>().join("\n"))
}

/// The status once every task has followed the change that was answered with `asked`.
pub(super) fn settle(
    client: &Client,
    asked: &PipelineStatus,
    timeout: Duration,
    stop: &Stop,
) -> anyhow::Result<PipelineStatus> {
    let PipelineStatus { name, revision, .. } = asked;
    let status =
        until(client, name, timeout, stop, |now| now.settled || now.revision != *revision)?;
    ensure_still_at(*revision, &status)?;
    Ok(status)
}

fn ensure_still_at(revision: u64, status: &PipelineStatus) -> anyhow::Result<()> {
    if status.revision != revision {
        let name = &status.name;
        if let Some(failed) = status.failed_move.as_ref().filter(|it| it.revision == revision) {
            return Err(MoveFailed(printable(&failed.cause)).into());
        }
        bail!("revision {revision} of {name} was replaced by {} meanwhile", status.revision);
    }
    Ok(())
}

/// The status once `is_done` or the pipeline has failed, or else when the wait ends.
pub(super) fn until(
    client: &Client,
    name: &str,
    timeout: Duration,
    stop: &Stop,
    is_done: impl Fn(&PipelineStatus) -> bool,
) -> anyhow::Result<PipelineStatus> {
    let started = Instant::now();
    let mut last_shown = None;
    loop {
        let status = client.pipeline(name)?;
        if is_done(&status) || status.state == PipelineState::Failed || started.elapsed() > timeout
        {
            return Ok(status);
        }
        let is_slow = started.elapsed() > Duration::from_secs(5);
        // A move's progress is shown at each phase, and then in tenths.
        let tenths = status.moving.as_ref().map(|it| (it.phase, 10 * it.done / it.total.max(1)));
        let news = (status.state, tenths);
        if (is_slow || tenths.is_some()) && last_shown.replace(news) != Some(news) {
            match status.running_revision.filter(|it| *it < status.revision && tenths.is_none()) {
                Some(running) => note(format_args!(
                    "{name} is still at revision {running} while the nodes load {}",
                    status.revision
                )),
                None => note(format_args!("{name} is {}{}", status.state, cause(&status))),
            }
        }
        if stop.comes_within(Duration::from_millis(100)) {
            return Ok(status);
        }
    }
}
