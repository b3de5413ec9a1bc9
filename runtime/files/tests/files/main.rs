#![allow(clippy::unwrap_used)]

mod csv_cells;
mod csv_layout;
mod encodings;
mod json;
mod public_data;
mod streaming;

use std::io::{self, Cursor, Read};

use brooklet_files::{Error, Format, Item, Options, Reader};

/// What reading a file gave.
#[derive(Debug, Default, PartialEq)]
struct Outcome {
    values: Vec<String>,
    lines: Vec<u64>,
    bad: Vec<(u64, String)>,
    notes: Vec<String>,
    error: Option<String>,
}

fn read_from(input: impl Read + Send + 'static, options: Options) -> Outcome {
    let mut outcome = Outcome::default();
    let read = || -> Result<(), Error> {
        let mut reader = Reader::new(Box::new(input), "in", options)?;
        for item in &mut reader {
            match item? {
                Item::Record { line, record } => {
                    outcome.values.push(String::from_utf8_lossy(&record.value.unwrap()).into());
                    outcome.lines.push(line);
                }
                Item::Bad { line, reason, .. } => outcome.bad.push((line, reason)),
            }
        }
        outcome.notes = reader.notes().to_vec();
        Ok(())
    };
    outcome.error = read().err().map(|error| error.to_string());
    outcome
}

/// Gives one byte a read, as a slow pipe may.
struct Trickle(Cursor<Vec<u8>>);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min(1);
        self.0.read(&mut buffer[..most])
    }
}

/// Also checks that the result does not depend on how the bytes arrive.
#[track_caller]
fn read(bytes: impl AsRef<[u8]>, options: Options) -> Outcome {
    let bytes = Cursor::new(bytes.as_ref().to_vec());
    let whole = read_from(bytes.clone(), options.clone());
    assert_eq!(read_from(Trickle(bytes), options), whole);
    whole
}

fn format(format: Format) -> Options {
    Options { format, ..Options::default() }
}

fn csv() -> Options {
    format(Format::Csv)
}

/// The values of a file that has no fault.
#[track_caller]
fn values(bytes: impl AsRef<[u8]>, options: Options) -> Vec<String> {
    let outcome = read(&bytes, options);
    assert_eq!((outcome.error, outcome.bad), (None, vec![]), "{}", bytes.as_ref().escape_ascii());
    outcome.values
}

#[track_caller]
fn assert_stops(bytes: impl AsRef<[u8]>, options: Options, words: &[&str]) {
    let outcome = read(bytes, options);
    let stopped =
        outcome.error.as_ref().is_some_and(|error| words.iter().all(|word| error.contains(word)));
    assert!(stopped, "expected {words:?} in {outcome:?}");
}
