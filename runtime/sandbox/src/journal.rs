//! The lines that functions have logged lately, kept in memory by pipeline.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use brooklet_record::limits::{LOG_LINE_BYTES, LOG_LINES_PER_SECOND};
use brooklet_record::text::shorten;

use crate::lock;

/// The `tracing` target of functions' lines. Each has the fields `pipeline` and `step`, and a
/// report of lines that were dropped also has `dropped`.
pub const LOG_TARGET: &str = "brooklet::function";

const KEPT_LINES: usize = 1000;
const KEPT_BYTES: usize = 1 << 20;
/// Pipelines whose lines are kept although none of their functions runs here any longer.
const KEPT_STOPPED: usize = 32;
const PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
}

impl LogLevel {
    pub fn name(self) -> &'static str {
        match self {
            LogLevel::Debug => "debug",
            LogLevel::Info => "info",
            LogLevel::Warn => "warn",
            LogLevel::Error => "error",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogLine {
    /// Milliseconds since 1970.
    pub time: i64,
    pub level: LogLevel,
    pub step: String,
    /// With control characters escaped.
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecentLines {
    /// Oldest first.
    pub lines: Vec<LogLine>,
    /// Lines past the rate limit, which were written nowhere.
    pub dropped: u64,
}

/// Takes functions' lines at a bounded rate, passes them to `tracing`, and keeps the latest.
/// Clones share their lines.
#[derive(Clone, Default)]
pub struct Journal(Arc<Mutex<BTreeMap<String, Arc<Mutex<PipelineLog>>>>>);

impl Journal {
    pub fn recent(&self, pipeline: &str) -> RecentLines {
        let book = lock(&self.0).get(pipeline).cloned();
        book.map_or_else(RecentLines::default, |book| {
            let book = lock(&book);
            RecentLines { lines: book.lines.iter().cloned().collect(), dropped: book.dropped }
        })
    }

    /// For a deleted pipeline, so that a new one of its name starts with no lines.
    pub fn forget(&self, pipeline: &str) {
        lock(&self.0).remove(pipeline);
    }

    pub(crate) fn book(&self, pipeline: &str) -> Arc<Mutex<PipelineLog>> {
        let mut books = lock(&self.0);
        if let Some(book) = books.get(pipeline) {
            return book.clone();
        }
        let mut stopped: Vec<_> = (books.iter())
            .filter(|(_, book)| Arc::strong_count(book) == 1)
            .map(|(name, book)| (lock(book).lines.back().map(|line| line.time), name.clone()))
            .collect();
        stopped.sort();
        for (_, name) in stopped.iter().rev().skip(KEPT_STOPPED) {
            books.remove(name);
        }
        let book = PipelineLog { pipeline: pipeline.into(), ..PipelineLog::default() };
        books.entry(pipeline.into()).or_insert(Arc::new(Mutex::new(book))).clone()
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal").finish_non_exhaustive()
    }
}

/// One pipeline's lines.
#[derive(Default)]
pub(crate) struct PipelineLog {
    pipeline: String,
    lines: VecDeque<LogLine>,
    bytes: usize,
    dropped: u64,
    /// A step's tasks share one, so neither more tasks nor a crash earns a function more lines.
    allowances: BTreeMap<String, Allowance>,
}

struct Allowance {
    since: Instant,
    written: u32,
    unreported: u64,
}

impl PipelineLog {
    pub(crate) fn write(&mut self, step: &str, level: LogLevel, text: &str, now: Instant) {
        self.renew(step, now);
        let allowance = match self.allowances.get_mut(step) {
            Some(allowance) => allowance,
            None => (self.allowances.entry(step.into())).or_insert(Allowance {
                since: now,
                written: 0,
                unreported: 0,
            }),
        };
        if allowance.written >= LOG_LINES_PER_SECOND.get() {
            allowance.unreported += 1;
            self.dropped += 1;
            return;
        }
        allowance.written += 1;
        let (pipeline, text) = (self.pipeline.as_str(), printable(text, LOG_LINE_BYTES.get()));
        match level {
            LogLevel::Debug => tracing::debug!(target: LOG_TARGET, pipeline, step, "{text}"),
            LogLevel::Info => tracing::info!(target: LOG_TARGET, pipeline, step, "{text}"),
            LogLevel::Warn => tracing::warn!(target: LOG_TARGET, pipeline, step, "{text}"),
            LogLevel::Error => tracing::error!(target: LOG_TARGET, pipeline, step, "{text}"),
        }
        let time = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64);
        self.keep(LogLine { time, level, step: step.into(), text });
    }

    fn keep(&mut self, line: LogLine) {
        self.bytes += line.text.len();
        self.lines.push_back(line);
        while (self.lines.len() > KEPT_LINES || self.bytes > KEPT_BYTES)
            && let Some(oldest) = self.lines.pop_front()
        {
            self.bytes -= oldest.text.len();
        }
    }

    /// Once the step's second is over, reports what was dropped in it and allows more lines.
    pub(crate) fn renew(&mut self, step: &str, now: Instant) {
        let is_over = |allowance: &Allowance| now.duration_since(allowance.since) >= PERIOD;
        if self.allowances.get(step).is_some_and(is_over) {
            self.report_drops(step);
            self.allowances.remove(step);
        }
    }

    pub(crate) fn report_drops(&mut self, step: &str) {
        let allowance = self.allowances.get_mut(step);
        let dropped = allowance.map_or(0, |allowance| std::mem::take(&mut allowance.unreported));
        if dropped > 0 {
            tracing::warn!(
                target: LOG_TARGET,
                pipeline = self.pipeline.as_str(),
                step,
                dropped,
                "dropped {dropped} log lines past the limit of {LOG_LINES_PER_SECOND} a second; \
                 log less, or raise {}",
                LOG_LINES_PER_SECOND.flag()
            );
        }
    }

    pub(crate) fn has_unreported_drops(&self, step: &str) -> bool {
        self.allowances.get(step).is_some_and(|allowance| allowance.unreported > 0)
    }
}

/// A guest's text with control characters escaped, cut to `bytes` and then marked with `…`.
pub(crate) fn printable(text: &str, bytes: usize) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
        if shown.len() > bytes {
            return format!("{}…", shorten(&shown, bytes - '…'.len_utf8()));
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_step_has_its_lines_each_second_and_the_latest_are_kept() {
        let (journal, start) = (Journal::default(), Instant::now());
        let write = |step, lines, second| {
            for line in 0..lines {
                let (text, now) = (format!("{second}.{line}"), start + PERIOD * second);
                lock(&journal.book("p")).write(step, LogLevel::Info, &text, now);
            }
            let RecentLines { lines, dropped } = journal.recent("p");
            (lines.len(), dropped, lines[0].text.clone())
        };
        assert_eq!(write("a", 100, 0), (100, 0, "0.0".into()));
        assert_eq!(write("a", 1, 0), (100, 1, "0.0".into()));
        assert_eq!(write("b", 1, 0), (101, 1, "0.0".into()));
        let last = (1..=10).map(|second| write("a", 101, second)).fold(None, |_, seen| Some(seen));
        assert_eq!(last, Some((1000, 11, "1.0".into())));
    }

    #[test]
    fn long_lines_and_stopped_pipelines_are_bounded() {
        let (journal, start) = (Journal::default(), Instant::now());
        let running = journal.book("running");
        for second in 0..200 {
            lock(&running).write("s", LogLevel::Info, &"x".repeat(9000), start + PERIOD * second);
            journal.book(&second.to_string());
        }
        assert_eq!(journal.recent("running").lines.len(), 128);
        assert_eq!(lock(&journal.0).len(), KEPT_STOPPED + 2);
    }

    #[test]
    fn text_is_escaped_and_cut() {
        assert_eq!(printable("é\n\u{1b}[2J", 100), "é\\n\\u{1b}[2J");
        assert_eq!(printable("éééé", 8), "éééé");
        assert_eq!(printable("ééééé", 8), "éé…");
    }
}
