//! The way from a guest's log calls, stdout and stderr to its journal.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Instant;

use brooklet_record::limits::LOG_LINE_BYTES;
use brooklet_record::text::shorten;
use bytes::Bytes;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use crate::journal::{Journal, LogLevel, PipelineLog};
use crate::lock;
use crate::mask::Mask;

/// A host call cannot be interrupted, so each must be short.
const WRITE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

/// One function's log. It outlives restarts of the guest.
#[derive(Clone)]
pub(crate) struct Log(Arc<Mutex<Lines>>);

struct Lines {
    book: Arc<Mutex<PipelineLog>>,
    step: String,
    mask: Mask,
    /// Spares a function that logs nothing from locking the book, which other workers share.
    may_have_drops: bool,
    /// The line that each stream has begun.
    unfinished: [Vec<u8>; 2],
}

impl Log {
    pub(crate) fn new(journal: &Journal, pipeline: &str, step: &str, mask: Mask) -> Log {
        Log(Arc::new(Mutex::new(Lines {
            book: journal.book(pipeline),
            step: step.into(),
            mask,
            may_have_drops: false,
            unfinished: Default::default(),
        })))
    }

    pub(crate) fn pipe(&self, stream: Stream) -> Pipe {
        Pipe { log: self.clone(), stream }
    }

    pub(crate) fn line(&self, level: LogLevel, text: &str) {
        lock(&self.0).write(level, text);
    }

    /// Ends a call: writes unfinished lines, and reports drops once their period is over.
    pub(crate) fn flush(&self) {
        let lines = &mut *lock(&self.0);
        for stream in [Stream::Stdout, Stream::Stderr] {
            lines.end_line(stream);
        }
        if lines.may_have_drops {
            let mut book = lock(&lines.book);
            book.renew(&lines.step, Instant::now());
            lines.may_have_drops = book.has_unreported_drops(&lines.step);
        }
    }
}

impl Lines {
    fn append(&mut self, stream: Stream, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let text = piece.strip_suffix(b"\n").unwrap_or(piece);
            let line = &mut self.unfinished[stream as usize];
            // One byte more than fits is kept, so that the line is marked as cut.
            let room = LOG_LINE_BYTES.get() + 1 - line.len();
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
                Stream::Stdout => LogLevel::Info,
                Stream::Stderr => LogLevel::Warn,
            };
            self.write(level, &String::from_utf8_lossy(&line));
        }
    }

    fn write(&mut self, level: LogLevel, text: &str) {
        self.may_have_drops = true;
        // Masking what would be cut off anyway could take long, and no call to the host may.
        let text = self.mask.hide(shorten(text, 2 * LOG_LINE_BYTES.get()));
        lock(&self.book).write(&self.step, level, &text, Instant::now());
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        lock(&self.book).report_drops(&self.step);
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
        if bytes.len() > WRITE_BYTES {
            return Err(StreamError::trap("it wrote more at once than `check-write` allowed"));
        }
        lock(&self.log.0).append(self.stream, &bytes);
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
        lock(&self.log.0).append(self.stream, bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
