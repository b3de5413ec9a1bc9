//! A function's log, stdout and stderr, as `tracing` events at a bounded rate.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use brooklet_engine::text::shorten;
use bytes::Bytes;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::bindings::host::Level;

/// The `tracing` target of functions' lines. Each has the fields `pipeline` and `step`, and a
/// report of lines that were dropped also has `dropped`.
pub const LOG_TARGET: &str = "brooklet::function";

const LINES_PER_PERIOD: u32 = 100;
const PERIOD: Duration = Duration::from_secs(1);
const LINE_BYTES: usize = 8 << 10;
const WRITE_BYTES: usize = 64 << 10;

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

#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

/// One function's log. It outlives restarts of the guest, so crashing does not reset the rate.
#[derive(Clone)]
pub(crate) struct Log(Arc<Mutex<Lines>>);

struct Lines {
    pipeline: String,
    step: String,
    period_start: Instant,
    written: u32,
    dropped: u64,
    /// The line that each stream has begun.
    unfinished: [Vec<u8>; 2],
}

impl Log {
    pub(crate) fn new(pipeline: &str, step: &str) -> Log {
        Log(Arc::new(Mutex::new(Lines {
            pipeline: pipeline.into(),
            step: step.into(),
            period_start: Instant::now(),
            written: 0,
            dropped: 0,
            unfinished: Default::default(),
        })))
    }

    pub(crate) fn pipe(&self, stream: Stream) -> Pipe {
        Pipe { log: self.clone(), stream }
    }

    pub(crate) fn line(&self, level: Level, text: &str) {
        self.lines().write(level, text, Instant::now());
    }

    /// Ends a call: writes unfinished lines, and reports drops once their period is over.
    pub(crate) fn flush(&self) {
        let mut lines = self.lines();
        for stream in [Stream::Stdout, Stream::Stderr] {
            lines.end_line(stream);
        }
        if lines.dropped > 0 {
            lines.advance(Instant::now());
        }
    }

    fn lines(&self) -> MutexGuard<'_, Lines> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lines {
    fn append(&mut self, stream: Stream, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let text = piece.strip_suffix(b"\n").unwrap_or(piece);
            let line = &mut self.unfinished[stream as usize];
            // One byte more than fits is kept, so that the line is marked as cut.
            let room = LINE_BYTES + 1 - line.len();
            line.extend_from_slice(&text[..text.len().min(room)]);
            if text.len() < piece.len() {
                self.end_line(stream);
            }
        }
    }

    fn end_line(&mut self, stream: Stream) {
        let line = std::mem::take(&mut self.unfinished[stream as usize]);
        if !line.is_empty() {
            let level = match stream {
                Stream::Stdout => Level::Info,
                Stream::Stderr => Level::Warn,
            };
            self.write(level, &String::from_utf8_lossy(&line), Instant::now());
        }
    }

    fn write(&mut self, level: Level, text: &str, now: Instant) {
        self.advance(now);
        if self.written == LINES_PER_PERIOD {
            self.dropped += 1;
            return;
        }
        self.written += 1;
        let (pipeline, step) = (self.pipeline.as_str(), self.step.as_str());
        let text = printable(text, LINE_BYTES);
        match level {
            Level::Debug => tracing::debug!(target: LOG_TARGET, pipeline, step, "{text}"),
            Level::Info => tracing::info!(target: LOG_TARGET, pipeline, step, "{text}"),
            Level::Warn => tracing::warn!(target: LOG_TARGET, pipeline, step, "{text}"),
            Level::Error => tracing::error!(target: LOG_TARGET, pipeline, step, "{text}"),
        }
    }

    fn advance(&mut self, now: Instant) {
        if now.duration_since(self.period_start) >= PERIOD {
            self.report_drops();
            (self.period_start, self.written) = (now, 0);
        }
    }

    fn report_drops(&mut self) {
        let dropped = std::mem::take(&mut self.dropped);
        if dropped > 0 {
            tracing::warn!(
                target: LOG_TARGET,
                pipeline = self.pipeline.as_str(),
                step = self.step.as_str(),
                dropped,
                "dropped {dropped} log lines past the limit of {LINES_PER_PERIOD} a second"
            );
        }
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        self.report_drops();
    }
}

/// A guest's stdout or stderr. It is always ready, and never blocks.
#[derive(Clone)]
pub(crate) struct Pipe {
    log: Log,
    stream: Stream,
}

impl IsTerminal for Pipe {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Pipe {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Pipe {
    async fn ready(&mut self) {}
}

impl OutputStream for Pipe {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.log.lines().append(self.stream, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(WRITE_BYTES)
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.log.lines().append(self.stream, bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_allowance_of_lines_returns_each_second() {
        let log = Log::new("p", "s");
        let mut lines = log.lines();
        let start = lines.period_start;
        (0..130).for_each(|_| lines.write(Level::Info, "x", start + PERIOD / 2));
        assert_eq!((lines.written, lines.dropped), (100, 30));
        lines.write(Level::Info, "x", start + PERIOD);
        assert_eq!((lines.written, lines.dropped), (1, 0));
    }

    #[test]
    fn text_is_escaped_and_cut() {
        assert_eq!(printable("é\n\u{1b}[2J", 100), "é\\n\\u{1b}[2J");
        assert_eq!(printable("éééé", 8), "éééé");
        assert_eq!(printable("ééééé", 8), "éé…");
    }
}
