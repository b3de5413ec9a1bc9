//! Splits lines into cells.
//!
//! The `csv` crate is not used: it takes a quote after padding for text, and lets one unclosed
//! quote swallow the rest of the file into memory.

use std::io;
use std::ops::Range;

use brooklet_record::limits::RECORD_BYTES;

use crate::lines::{Input, Line};

// Past these, a quote is taken to be unclosed. They bound how much is held and read again.
const LINES_PER_ROW: usize = 100_000;
const MULTILINE_CELLS_PER_ROW: usize = 100;
const MOST_CELLS: usize = 100_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flaw {
    TooLong,
    TooWide,
    NotUtf8,
    UnclosedQuote,
}

#[derive(Default)]
pub(super) struct Row {
    /// The lines that the row was read from.
    pub(super) lines: Vec<Line>,
    /// A row with a flaw has no cells.
    pub(super) flaw: Option<Flaw>,
    text: String,
    cells: Vec<Range<usize>>,
    /// For each cell.
    quoted: Vec<bool>,
}

impl Row {
    /// Replaces this with the row that begins at `first`. Returns the lines that it took from `more`
    /// in a vain search for a closing quote, which are rows of their own.
    pub(super) fn read(
        &mut self,
        first: Line,
        delimiter: Option<u8>,
        mut more: impl FnMut() -> io::Result<Option<Line>>,
    ) -> io::Result<Vec<Line>> {
        self.lines.clear();
        self.text.clear();
        self.cells.clear();
        self.quoted.clear();
        let (mut line, mut open, mut bytes, mut multiline_cells) = (first, None, 0, 0);
        self.flaw = loop {
            let was_open = open;
            let split = match str::from_utf8(&line.bytes) {
                _ if line.is_cut => Err(Flaw::TooLong),
                Ok(text) => self.split(text, delimiter.map(char::from), &mut open),
                Err(_) => Err(Flaw::NotUtf8),
            };
            bytes += line.bytes.len();
            multiline_cells += usize::from(open != was_open);
            self.lines.push(line);
            match split {
                Err(flaw) if self.lines.len() == 1 => break Some(flaw),
                Err(_) => break Some(Flaw::UnclosedQuote),
                Ok(()) if open.is_none() => break None,
                Ok(()) => self.text.push('\n'),
            }
            let may_go_on = bytes <= RECORD_BYTES.get()
                && self.lines.len() < LINES_PER_ROW
                && multiline_cells <= MULTILINE_CELLS_PER_ROW;
            match if may_go_on { more()? } else { None } {
                Some(next) => line = next,
                None => break Some(Flaw::UnclosedQuote),
            }
        };
        if self.flaw.is_none() {
            return Ok(Vec::new());
        }
        self.cells.clear();
        Ok(self.lines.split_off(1))
    }

    /// `open` is where in `self.text` a quoted cell began that has not ended.
    fn split(
        &mut self,
        mut rest: &str,
        delimiter: Option<char>,
        open: &mut Option<usize>,
    ) -> Result<(), Flaw> {
        let is_padding = |c: char| c.is_whitespace() && Some(c) != delimiter;
        let mut continued = open.take();
        while self.cells.len() < MOST_CELLS {
            let start = continued.unwrap_or(self.text.len());
            let quoted =
                continued.map(|_| rest).or(rest.trim_start_matches(is_padding).strip_prefix('"'));
            let mut after = None;
            if let Some(quoted) = quoted {
                let Some(tail) = unquote(quoted, &mut self.text) else {
                    *open = Some(start);
                    return Ok(());
                };
                let tail = tail.trim_start_matches(is_padding);
                if tail.is_empty() || tail.chars().next() == delimiter {
                    after = Some(tail);
                } else if continued.is_some() {
                    return Err(Flaw::UnclosedQuote);
                } else {
                    // Quotes around only the beginning, as in `"Big" Joe`, are part of the text.
                    self.text.truncate(start);
                }
            }
            self.quoted.push(after.is_some());
            let after = after.unwrap_or_else(|| {
                let end = rest.bytes().position(|byte| Some(char::from(byte)) == delimiter);
                let (cell, after) = rest.split_at(end.unwrap_or(rest.len()));
                // Fixed-width exports pad with NULs.
                self.text.push_str(cell.trim_end_matches('\0').trim());
                after
            });
            self.cells.push(start..self.text.len());
            let Some(next) = after.get(1..) else { return Ok(()) };
            (rest, continued) = (next, None);
        }
        Err(Flaw::TooWide)
    }

    pub(super) fn line(&self) -> u64 {
        self.lines.first().map_or(0, |line| line.number)
    }

    /// The row as it was written.
    pub(super) fn bytes(&self) -> Vec<u8> {
        self.lines.iter().map(|line| &line.bytes[..]).collect::<Vec<_>>().join(&b'\n')
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|range| &self.text[range.clone()])
    }

    /// The cell in `column`, trimmed; empty if the row is shorter.
    pub(super) fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |range| self.text[range.clone()].trim())
    }

    pub(super) fn is_quoted(&self, column: usize) -> bool {
        self.quoted.get(column) == Some(&true)
    }

    pub(super) fn width(&self) -> usize {
        self.cells.len()
    }

    /// The width without empty cells at the end.
    pub(super) fn used_width(&self) -> usize {
        self.cells.iter().rposition(|range| !range.is_empty()).map_or(0, |last| last + 1)
    }

    pub(super) fn filled(&self) -> usize {
        self.cells.iter().filter(|range| !range.is_empty()).count()
    }

    pub(super) fn is_blank(&self) -> bool {
        self.flaw.is_none() && self.text.is_empty()
    }

    pub(super) fn repeats(&self, header: &Row) -> bool {
        let width = header.used_width();
        self.used_width() == width
            && (0..width).all(|column| self.cell(column).eq_ignore_ascii_case(header.cell(column)))
    }
}

/// Appends a quoted cell's text to `out`. Returns what follows its closing quote, if it has one.
fn unquote<'a>(mut rest: &'a str, out: &mut String) -> Option<&'a str> {
    while let Some((text, after)) = rest.split_once('"') {
        out.push_str(text);
        let Some(next) = after.strip_prefix('"') else { return Some(after) };
        out.push('"');
        rest = next;
    }
    out.push_str(rest);
    None
}

/// The rows of a sample that have something in them.
pub(super) fn readable_rows(sample: &[Line], delimiter: Option<u8>) -> io::Result<Vec<Row>> {
    let (mut rows, mut at) = (Vec::new(), 0);
    while let Some(first) = sample.get(at) {
        let mut row = Row::default();
        let mut more = sample[at + 1..].iter().cloned();
        row.read(first.clone(), delimiter, || Ok(more.next()))?;
        at += row.lines.len();
        if row.flaw.is_none() && !row.is_blank() {
            rows.push(row);
        }
    }
    Ok(rows)
}

/// Reads the next row that is not blank into `row`. False at the end.
pub(super) fn read_row(
    input: &mut Input,
    delimiter: Option<u8>,
    row: &mut Row,
) -> io::Result<bool> {
    while let Some(first) = input.line()? {
        let unused = row.read(first, delimiter, || input.line())?;
        input.unread(unused);
        if !row.is_blank() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Worded to follow "the row" or "the header".
pub(super) fn describe(flaw: Flaw) -> String {
    match flaw {
        Flaw::TooLong => "is too long; check that the file is CSV".into(),
        Flaw::TooWide => format!("has more than the limit of {MOST_CELLS} cells"),
        Flaw::NotUtf8 => {
            "is not valid UTF-8, though the file is; save all of it in one encoding".into()
        }
        Flaw::UnclosedQuote => {
            "opens a quote that is not closed; write a quote inside a cell as \"\"".into()
        }
    }
}
