//! Reads everything above the data: a `sep=` line, titles, the header and units.

use std::io;

use super::nulls::Nulls;
use super::row::{Row, describe, read_row, readable_rows};
use super::{header, separator};
use crate::lines::{Input, Line};
use crate::{Options, Stop};

const SAMPLE_LINES: usize = 1000;
const SAMPLE_BYTES: usize = 1 << 20;
/// Lines so long that they fill the sample must still show a header and some data.
const FEWEST_SAMPLE_LINES: usize = 4;

pub(super) struct Preamble {
    /// `None` in a file of one column.
    pub(super) delimiter: Option<u8>,
    /// Has no cells if the file has no header.
    pub(super) header: Row,
}

/// `None` if the file is empty.
pub(super) fn read(
    input: &mut Input,
    options: &Options,
    nulls: &Nulls,
) -> Result<Option<Preamble>, Stop> {
    let mut declared = None;
    if let Some(first) = input.line()? {
        declared = separator::declared(&first.bytes);
        input.unread(if declared.is_none() { vec![first] } else { Vec::new() });
    }
    let given_header = options.header_row.filter(|line| *line > 0);
    input.skip_through(given_header.map_or(0, |line| line - 1))?;
    let lines = sample(input)?;
    if let Some(line) = given_header
        && lines.first().is_none_or(|first| first.number != line)
    {
        return Err(Stop::Line(
            line,
            "--header-row names a line that is blank or past the end".into(),
        ));
    }
    let Some(first) = lines.first() else { return Ok(None) };
    refuse_other_formats(first, options)?;
    let delimiter = match options.delimiter.or(declared) {
        None => separator::detect(&lines, options.header_row.is_some(), &options.expected_columns)?,
        given => given,
    };
    let rows = readable_rows(&lines, delimiter)?;
    let header_line = match options.header_row {
        Some(line) => line,
        None if rows.is_empty() => first.number,
        None => {
            let index = header::find(&rows, nulls, options)?;
            let line = rows[index].line();
            let is_above = |above: &&Line| above.number < line && !is_blank(above, delimiter);
            match lines.iter().filter(is_above).count() {
                0 => {}
                1 => input
                    .notes
                    .push(format!("skipped 1 title line above the header in line {line}")),
                n => input
                    .notes
                    .push(format!("skipped {n} title lines above the header in line {line}")),
            }
            line
        }
    };
    input.unread(lines);

    let mut header = Row::default();
    if header_line > 0 {
        input.skip_through(header_line - 1)?;
        if !read_row(input, delimiter, &mut header)? {
            return Ok(None);
        }
        if let Some(flaw) = header.flaw {
            return Err(Stop::Line(header.line(), format!("the header {}", describe(flaw))));
        }
    }
    skip_below_header(input, delimiter, options.skip_rows)?;
    Ok(Some(Preamble { delimiter, header }))
}

fn refuse_other_formats(first: &Line, options: &Options) -> Result<(), Stop> {
    let start = first.bytes.trim_ascii();
    let begins = |prefixes: &[&str]| {
        let begins = |prefix: &&str| {
            start.get(..prefix.len()).is_some_and(|s| s.eq_ignore_ascii_case(prefix.as_bytes()))
        };
        prefixes.iter().any(begins)
    };
    let problem = match start {
        _ if options.header_row.is_some() => return Ok(()),
        _ if begins(&["{\"", "[{"]) || matches!(start, b"{" | b"[") => {
            "is JSON, not CSV; use --input-format json"
        }
        _ if begins(&["<!doctype", "<html", "<?xml"]) => {
            "is HTML or XML, not CSV; export the table as CSV"
        }
        _ => return Ok(()),
    };
    Err(Stop::Line(first.number, format!("this {problem}")))
}

/// Takes the next lines, from the first that is not blank.
pub(super) fn sample(input: &mut Input) -> io::Result<Vec<Line>> {
    let (mut lines, mut bytes) = (Vec::new(), 0);
    while lines.len() < SAMPLE_LINES
        && (bytes < SAMPLE_BYTES || lines.len() < FEWEST_SAMPLE_LINES)
        && let Some(line) = input.line()?
    {
        if !lines.is_empty() || !line.bytes.trim_ascii().is_empty() {
            bytes += line.bytes.len();
            lines.push(line);
        }
    }
    Ok(lines)
}

fn is_blank(line: &Line, delimiter: Option<u8>) -> bool {
    line.bytes
        .iter()
        .all(|byte| byte.is_ascii_whitespace() || *byte == b'"' || Some(*byte) == delimiter)
}

/// Skips `count` rows; or, with no count, a row of dashes that underlines the header or stands for units.
fn skip_below_header(input: &mut Input, delimiter: Option<u8>, count: u64) -> io::Result<()> {
    let mut row = Row::default();
    if count == 0 && read_row(input, delimiter, &mut row)? {
        if row.width() > 1 && row.cells().all(|cell| cell.bytes().all(|byte| byte == b'-')) {
            input.notes.push(format!("skipped the dashes in line {}", row.line()));
        } else {
            input.unread(row.lines);
        }
        return Ok(());
    }
    for _ in 0..count {
        if !read_row(input, delimiter, &mut row)? {
            break;
        }
    }
    Ok(())
}
