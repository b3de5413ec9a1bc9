//! What functions have logged lately, on every node.

use brooklet_sandbox::Journal;

use super::peers::{Peer, ask_all};
use super::{file_of, require_step};
use crate::types::inspect::{LogLine, Logs};
use crate::{Control, Error, heartbeat};

pub struct LogFilter {
    pub step: Option<String>,
    /// Only lines from this time on.
    pub since: Option<i64>,
    /// Only the last so many.
    pub limit: usize,
}

impl Default for LogFilter {
    fn default() -> LogFilter {
        LogFilter { step: None, since: None, limit: 200 }
    }
}

pub async fn logs(control: &Control, pipeline: &str, filter: &LogFilter) -> Result<Logs, Error> {
    let revision = crate::plans::current(control, pipeline).await?;
    if let Some(step) = &filter.step {
        require_step(&file_of(&revision).await, step)?;
    }
    let peers = Peer::among(control, &heartbeat::members(control).await?);
    let query = [
        filter.step.clone().map(|step| ("step", step)),
        filter.since.map(|since| ("since", since.to_string())),
        Some(("limit", filter.limit.to_string())),
    ];
    let query = query.into_iter().flatten().collect();
    let mut logs = logs_here(control, pipeline, filter);
    for (_, theirs) in ask_all::<Logs>(peers, &format!("{pipeline}/logs"), &query).await {
        match theirs {
            Ok(theirs) => {
                logs.items.extend(theirs.items);
                logs.dropped += theirs.dropped;
            }
            Err(cause) => logs.unanswered.push(cause),
        }
    }
    logs.items.sort_by_key(|line| line.time);
    logs.items.drain(..logs.items.len().saturating_sub(filter.limit));
    Ok(logs)
}

/// The same, from this node alone.
pub fn logs_here(control: &Control, pipeline: &str, filter: &LogFilter) -> Logs {
    read_journal(control.library.journal(), pipeline, &control.data_dir.node_id, filter)
}

pub(super) fn read_journal(
    journal: &Journal,
    pipeline: &str,
    node: &str,
    filter: &LogFilter,
) -> Logs {
    let mut recent = journal.recent(pipeline);
    recent.lines.retain(|line| {
        filter.step.as_ref().is_none_or(|step| *step == line.step)
            && filter.since.is_none_or(|since| line.time >= since)
    });
    let last = recent.lines.split_off(recent.lines.len().saturating_sub(filter.limit));
    let items = last.into_iter().map(|brooklet_sandbox::LogLine { time, level, step, text }| {
        LogLine { time, level: level.name().into(), step, node: node.into(), text }
    });
    Logs { items: items.collect(), dropped: recent.dropped, unanswered: Vec::new() }
}
