//! Results on stdout, and everything else on stderr.

use std::fmt::{self, Display};
use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use brooklet_record::batch::Row;
use brooklet_record::{RecordLine, one_line_json};
use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum OutputFormat {
    /// One value a line
    #[default]
    Values,
    /// One JSON object a line, with the key, time, value and headers
    Records,
}

/// Where a record was written or read, which the `records` format adds to its line.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Whereabouts<'a> {
    pub(crate) sink: Option<&'a str>,
    pub(crate) partition: Option<u32>,
    pub(crate) offset: Option<i64>,
}

/// Writes one record as one line.
pub(crate) fn write_record(
    out: &mut impl Write,
    format: OutputFormat,
    row: Row<'_>,
    whereabouts: Whereabouts<'_>,
) -> io::Result<()> {
    match format {
        OutputFormat::Values => write_value(out, row.value)?,
        OutputFormat::Records => {
            let mut line = RecordLine::from(row);
            line.sink = whereabouts.sink.map(Into::into);
            (line.partition, line.offset) = (whereabouts.partition, whereabouts.offset);
            serde_json::to_writer(&mut *out, &line)?;
        }
    }
    out.write_all(b"\n")
}

/// A payload as it is, unless that would break the line or steer a terminal.
fn write_value(out: &mut impl Write, value: Option<&[u8]>) -> io::Result<()> {
    let Some(bytes) = value else { return out.write_all(b"null") };
    let Ok(text) = str::from_utf8(bytes) else {
        return write!(out, r#"{{"base64":"{}"}}"#, BASE64.encode(bytes));
    };
    if !bytes.iter().any(|byte| *byte < b' ' && *byte != b'\t') {
        return out.write_all(bytes);
    }
    match one_line_json(text) {
        Some(json) => out.write_all(json.get().as_bytes()),
        None => Ok(serde_json::to_writer(out, text)?),
    }
}

/// Writes a line to stdout. Unlike `println!`, it does not panic when the reader has gone.
pub(crate) fn print(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

pub(crate) fn print_json(report: &impl Serialize) -> io::Result<()> {
    print(serde_json::to_string_pretty(report)?)
}

/// Writes a line to stderr. If that fails there is nowhere left to say so.
pub(crate) fn note(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Whether the reader of stdout has had enough, as `head` soon has.
pub(crate) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// A user's text for a message, with control characters escaped.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        match character {
            '\t' => shown.push(character),
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}

/// `1 record`, `2 records`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A mistake on the command line that clap cannot see. It makes the exit code 2.
#[derive(Debug)]
pub(crate) struct WrongUsage(pub(crate) String);

impl Display for WrongUsage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for WrongUsage {}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(value: Option<&[u8]>) -> String {
        let mut out = Vec::new();
        write_value(&mut out, value).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn every_value_takes_one_line() {
        assert_eq!(shown(Some(b"plain\ttext")), "plain\ttext");
        assert_eq!(shown(Some(b"{\n\"a\": 1\n}")), r#"{ "a": 1 }"#);
        assert_eq!(shown(Some(b"two\nlines\x1b")), r#""two\nlines\u001b""#);
        assert_eq!(shown(Some(b"\xff")), r#"{"base64":"/w=="}"#);
        assert_eq!(shown(None), "null");
    }
}
