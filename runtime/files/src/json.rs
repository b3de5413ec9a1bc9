//! JSON that is not one value a line: arrays, and objects that span lines.
//!
//! This only finds where each value ends. Whether it is valid is for the engine to say, so that
//! one bad element does not end the file, as it would in a parser.

use std::io;

use brooklet_record::limits::RECORD_BYTES;
use brooklet_record::text::quote;
use serde::de::IgnoredAny;

use crate::lines::{Input, oversized};
use crate::{Item, Stop};

/// How far to look for the end of the first line.
const PEEKED_BYTES: usize = 1 << 20;

/// Waits for a second line only where the first is an array of plain values or an unfinished object.
pub(crate) fn is_one_value_a_line(input: &mut Input) -> io::Result<bool> {
    let is_text = |byte: u8| !byte.is_ascii_whitespace();
    let is_array = match input.skip_space()? {
        Some(b'[') => true,
        Some(b'{') => false,
        _ => return Ok(true),
    };
    if is_array && matches!(find(input, 1, is_text)?, Some((_, b'{'))) {
        return Ok(false);
    }
    let Some((end, _)) = find(input, 0, |byte| matches!(byte, b'\n' | b'\r'))? else {
        return Ok(!is_array);
    };
    let first = input.peek(end)?[..end].trim_ascii_end();
    if is_array {
        return Ok(match serde_json::from_slice::<IgnoredAny>(first) {
            Ok(_) => find(input, end, is_text)?.is_some(),
            // Such as a log line that begins with `[INFO]`.
            Err(error) => !error.is_eof(),
        });
    }
    if !matches!(first.last(), Some(b'{' | b'[' | b',' | b':')) {
        return Ok(true);
    }
    // A line that was cut short is followed by a new object at the margin.
    let opens_list = first.ends_with(b"[");
    Ok(match find(input, end, |byte| !matches!(byte, b'\n' | b'\r'))? {
        Some((_, b'{')) => !opens_list,
        Some(_) => false,
        None => true,
    })
}

/// The first byte ahead, from offset `from`, that is `wanted`.
fn find(input: &mut Input, from: usize, wanted: fn(u8) -> bool) -> io::Result<Option<(usize, u8)>> {
    for at in from..PEEKED_BYTES {
        match input.peek(at + 1)?.get(at) {
            Some(&byte) if wanted(byte) => return Ok(Some((at, byte))),
            Some(_) => {}
            None => break,
        }
    }
    Ok(None)
}

/// The elements of each outermost array, and the values outside any.
#[derive(Default)]
pub(crate) struct Values {
    /// The line where the array that is being read began.
    array: Option<u64>,
}

impl Values {
    pub(crate) fn next(&mut self, input: &mut Input) -> Result<Option<Item>, Stop> {
        loop {
            match (input.skip_space()?, self.array) {
                (None, None) => return Ok(None),
                (None, Some(line)) => {
                    let problem =
                        "the array that begins here has no closing ]; the file is cut short";
                    return Err(Stop::Line(line, problem.into()));
                }
                (Some(b'['), None) => self.array = Some(input.number()),
                (Some(b']'), Some(_)) => self.array = None,
                (Some(b','), _) => {}
                (Some(stray @ (b']' | b'}')), _) => {
                    let problem = format!("{} closes nothing; repair the JSON", quote(&[stray]));
                    return Err(Stop::Line(input.number(), problem));
                }
                (Some(_), _) => return value(input).map(Some),
            }
            input.consume(1);
        }
    }
}

fn value(input: &mut Input) -> Result<Item, Stop> {
    let line = input.number();
    let mut scan = Scan::default();
    loop {
        let ahead = input.peek(1)?;
        if ahead.is_empty() && scan.depth == 0 && !scan.in_string {
            break;
        }
        if ahead.is_empty() {
            let problem = format!(
                "the value {} has no end; the file is cut short, or a bracket is missing",
                quote(&scan.compact)
            );
            return Err(Stop::Line(line, problem));
        }
        let (length, outcome) = scan.feed(ahead);
        input.consume(length);
        match outcome {
            Outcome::Unfinished => {}
            Outcome::Finished => break,
            Outcome::BrokenString => {
                let problem = "a string has no closing quote; repair the JSON";
                return Err(Stop::Line(input.number(), problem.into()));
            }
        }
    }
    if scan.compact.len() > RECORD_BYTES.get() {
        return Ok(oversized(line, scan.compact));
    }
    input.decode(&mut scan.compact, line);
    Ok(Item::payload(line, scan.compact))
}

enum Outcome {
    Unfinished,
    Finished,
    BrokenString,
}

#[derive(Default)]
struct Scan {
    /// The value without its layout. It stops growing just past the limit.
    compact: Vec<u8>,
    depth: u64,
    in_string: bool,
    escaped: bool,
    after_space: bool,
}

impl Scan {
    /// Returns how many of `bytes` belong to the value.
    fn feed(&mut self, bytes: &[u8]) -> (usize, Outcome) {
        let is_literal = |byte: &u8| !b"{}[],:\"".contains(byte);
        for (at, &byte) in bytes.iter().enumerate() {
            match byte {
                b'\n' | b'\r' if self.in_string => return (at, Outcome::BrokenString),
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b',' | b']' | b'}' | b'\n' | b'\r' if self.depth == 0 => {
                    return (at, Outcome::Finished);
                }
                b' ' | b'\t' | b'\n' | b'\r' => {
                    self.after_space = true;
                    continue;
                }
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth -= 1,
                // `1 2` must stay invalid, not become 12.
                _ if self.after_space
                    && is_literal(&byte)
                    && self.compact.last().is_some_and(is_literal) =>
                {
                    self.keep(b' ');
                }
                _ => {}
            }
            self.after_space = false;
            self.keep(byte);
            if self.depth == 0 && !self.in_string && matches!(byte, b'}' | b']' | b'"') {
                return (at + 1, Outcome::Finished);
            }
        }
        (bytes.len(), Outcome::Unfinished)
    }

    fn keep(&mut self, byte: u8) {
        if self.compact.len() <= RECORD_BYTES.get() {
            self.compact.push(byte);
        }
    }
}
