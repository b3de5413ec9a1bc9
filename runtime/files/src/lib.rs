//! Reads the files that people have as records, in flat memory.
//!
//! An unreadable row is an [`Item::Bad`], and reading goes on. What would make every row suspect,
//! such as an ambiguous separator, is an [`Error`] that names the flag that settles it.

mod csv;
mod encoding;
mod json;
mod lines;
mod options;
mod reader;
mod sort;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use brooklet_record::Record;

pub use encoding::parse_encoding;
pub use options::{Format, Options, parse_delimiter};
pub use reader::Reader;
pub use sort::sort_by_time;

/// One row of a file. `line` is the physical line where it starts, counted from 1; or in an Avro
/// file its number.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Item {
    Record {
        line: u64,
        record: Record,
    },
    /// A row that cannot be read. Of one past the size limit, `bytes` is only the beginning.
    Bad {
        line: u64,
        bytes: Vec<u8>,
        reason: String,
    },
}

/// Why reading stops. The message is complete: it needs no context and has no source.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file as a whole is missing, or is not text.
    #[error("{name}: {problem}")]
    File { name: String, problem: String },
    /// The file is ambiguous or broken at this line.
    #[error("{name}, line {line}: {problem}")]
    Line { name: String, line: u64, problem: String },
    #[error(
        "--sort cannot use its temporary file: {0}; set TMPDIR to a folder with room for the input"
    )]
    Sort(io::Error),
}

/// An [`Error`] before the file's name is added.
#[derive(Debug)]
enum Stop {
    File(String),
    Line(u64, String),
}

impl Stop {
    fn in_file(self, name: &str) -> Error {
        match self {
            Stop::File(problem) => Error::File { name: name.into(), problem },
            Stop::Line(line, problem) => Error::Line { name: name.into(), line, problem },
        }
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Stop {
        Stop::File(format!("cannot be read: {error}"))
    }
}

/// Opens a file for [`Reader::new`], which refuses what is not text.
pub fn open(path: &Path) -> Result<Box<dyn Read + Send>, Error> {
    let stop = match File::open(path) {
        _ if path.is_dir() => Stop::File("is a folder; name a file in it".into()),
        Ok(file) => return Ok(Box::new(file)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Stop::File("no such file; check the path".into())
        }
        Err(error) => error.into(),
    };
    Err(stop.in_file(&path.display().to_string()))
}
