//! Buffered text, read by line or by byte, that never waits for more than it was asked for.

use std::collections::VecDeque;
use std::io::{self, Read};

use brooklet_record::limits::RECORD_BYTES;
use encoding_rs::{Encoding, UTF_8};

use crate::encoding::{self, BYTE_ORDER_MARK};
use crate::{Item, Stop};

const READ_BYTES: usize = 64 << 10;
/// How much of an oversized row is kept, to recognise it by.
const KEPT_BYTES: usize = 1 << 10;

/// A line without its end, which is LF, CRLF or CR.
#[derive(Clone)]
pub(crate) struct Line {
    pub(crate) number: u64,
    pub(crate) bytes: Vec<u8>,
    /// The line is past the limit, and `bytes` is only its beginning.
    pub(crate) is_cut: bool,
}

pub(crate) struct Input {
    source: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    consumed: usize,
    ended: bool,
    /// The line of the next byte.
    number: u64,
    /// The last byte was a CR, so an LF now ends no further line.
    after_cr: bool,
    unread: VecDeque<Line>,
    /// None while it is unknown.
    encoding: Option<&'static Encoding>,
    pub(crate) notes: Vec<String>,
}

impl Input {
    pub(crate) fn new(
        source: encoding::Begun,
        given: Option<&'static Encoding>,
    ) -> Result<Input, Stop> {
        Ok(Input {
            source: encoding::text(source, given)?,
            buffer: Vec::new(),
            consumed: 0,
            ended: false,
            number: 1,
            after_cr: false,
            unread: VecDeque::new(),
            encoding: given.map(|_| UTF_8),
            notes: Vec::new(),
        })
    }

    /// The bytes ahead: at least `wanted`, unless the input ends first.
    pub(crate) fn peek(&mut self, wanted: usize) -> io::Result<&[u8]> {
        while self.buffer.len() - self.consumed < wanted && !self.ended {
            self.buffer.drain(..self.consumed);
            self.consumed = 0;
            self.ended = encoding::read_some(&mut self.source, &mut self.buffer, READ_BYTES)? == 0;
        }
        Ok(&self.buffer[self.consumed..])
    }

    /// Moves past bytes that were peeked, counting the lines that they end.
    pub(crate) fn consume(&mut self, count: usize) {
        let bytes = &self.buffer[self.consumed..][..count];
        for at in memchr::memchr2_iter(b'\n', b'\r', bytes) {
            let after_cr = at.checked_sub(1).map_or(self.after_cr, |before| bytes[before] == b'\r');
            self.number += u64::from(bytes[at] == b'\r' || !after_cr);
        }
        self.after_cr = bytes.last().map_or(self.after_cr, |last| *last == b'\r');
        self.consumed += count;
    }

    /// The line of the next byte.
    pub(crate) fn number(&self) -> u64 {
        self.number
    }

    /// Moves past white space, and returns the byte after it.
    pub(crate) fn skip_space(&mut self) -> io::Result<Option<u8>> {
        loop {
            let ahead = self.peek(1)?;
            match ahead.len() - ahead.trim_ascii_start().len() {
                0 => return Ok(ahead.first().copied()),
                spaces => self.consume(spaces),
            }
        }
    }

    /// Leaves broken bytes in a UTF-8 file as they are, for their row to be refused.
    pub(crate) fn decode(&mut self, bytes: &mut Vec<u8>, line: u64) {
        if self.encoding == Some(UTF_8) || bytes.is_ascii() {
            return;
        }
        let is_first = self.encoding.is_none();
        let encoding = *self.encoding.get_or_insert_with(|| encoding::guess(bytes));
        if is_first && encoding != UTF_8 {
            let name = encoding.name();
            self.notes
                .push(format!("read as {name}, going by line {line}; --encoding overrides that"));
        }
        *bytes = encoding.decode_without_bom_handling(bytes).0.into_owned().into_bytes();
    }

    pub(crate) fn line(&mut self) -> io::Result<Option<Line>> {
        if let Some(line) = self.unread.pop_front() {
            return Ok(Some(line));
        }
        if self.after_cr && self.peek(1)?.starts_with(b"\n") {
            self.consume(1);
        }
        if self.peek(1)?.is_empty() {
            return Ok(None);
        }
        let mut line = Line { number: self.number, bytes: Vec::new(), is_cut: false };
        loop {
            let ahead = self.peek(1)?;
            let end = memchr::memchr2(b'\n', b'\r', ahead);
            let length = end.unwrap_or(ahead.len());
            if !line.is_cut {
                line.bytes.extend_from_slice(&ahead[..length]);
                line.is_cut = line.bytes.len() > RECORD_BYTES.get();
            }
            self.consumed += length + usize::from(end.is_some());
            self.after_cr = end.is_some() && self.buffer[self.consumed - 1] == b'\r';
            if end.is_some() || length == 0 {
                break;
            }
        }
        self.number += 1;
        if line.is_cut {
            line.bytes = beginning(&line.bytes);
        } else {
            // Files that were joined keep their marks.
            if line.bytes.starts_with(BYTE_ORDER_MARK) {
                line.bytes.drain(..BYTE_ORDER_MARK.len());
            }
            self.decode(&mut line.bytes, line.number);
        }
        Ok(Some(line))
    }

    /// Puts lines back, for [`Input::line`] to give again in this order.
    pub(crate) fn unread(&mut self, lines: Vec<Line>) {
        lines.into_iter().rev().for_each(|line| self.unread.push_front(line));
    }

    /// Drops every line up to and including line `last`.
    pub(crate) fn skip_through(&mut self, last: u64) -> io::Result<()> {
        while self.unread.front().map_or(self.number, |line| line.number) <= last {
            if self.line()?.is_none() {
                break;
            }
        }
        Ok(())
    }
}

fn beginning(bytes: &[u8]) -> Vec<u8> {
    bytes[..bytes.len().min(KEPT_BYTES)].to_vec()
}

pub(crate) fn oversized(line: u64, bytes: Vec<u8>) -> Item {
    let reason = format!(
        "the record is longer than the limit of {RECORD_BYTES}; split it into smaller records, \
         or raise {}",
        RECORD_BYTES.flag()
    );
    Item::Bad { line, bytes: beginning(&bytes), reason }
}
