//! What the flags say about a file.

use std::path::Path;
use std::str::FromStr;

use brooklet_record::fields::Field;
use brooklet_record::text::{quote, suggest};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// JSON Lines, one array, or objects one after another.
    #[default]
    Json,
    Csv,
    /// Each line is a payload.
    Lines,
    /// Each line gives a record's key, time, value and headers.
    Records,
}

impl Format {
    pub fn of_path(path: &Path) -> Format {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("json" | "jsonl" | "ndjson") => Format::Json,
            Some("csv" | "tsv") => Format::Csv,
            _ => Format::Lines,
        }
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Format, String> {
        match name.to_ascii_lowercase().as_str() {
            "json" | "jsonl" | "ndjson" => Ok(Format::Json),
            "csv" | "tsv" => Ok(Format::Csv),
            "lines" => Ok(Format::Lines),
            "records" => Ok(Format::Records),
            _ => {
                let hint = suggest(name, ["json", "csv", "lines", "records"]);
                Err(format!("unknown format {}{hint}", quote(name.as_bytes())))
            }
        }
    }
}

/// What is `None` is detected.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub format: Format,
    pub encoding: Option<&'static encoding_rs::Encoding>,
    pub delimiter: Option<u8>,
    /// `.` or `,`.
    pub decimal: Option<char>,
    /// The header's line, counted from 1; or 0 for a file that has none.
    pub header_row: Option<u64>,
    /// Rows to skip right after the header, such as units. In other formats, leading lines.
    pub skip_rows: u64,
    /// Spellings of null besides the usual ones.
    pub null: Vec<String>,
    pub key: Option<Field>,
    /// The field names that the pipeline or `key` uses. A header in another letter case takes these.
    pub expected_columns: Vec<String>,
}

/// Reads the value of `--delimiter`: one character, `tab` or `\t`.
pub fn parse_delimiter(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"\\t" => Ok(b'\t'),
        name if name.eq_ignore_ascii_case(b"tab") => Ok(b'\t'),
        &[byte] if can_separate(byte) => Ok(byte),
        other => Err(format!(
            "{} cannot separate cells; give one ASCII character such as ';', or tab",
            quote(other)
        )),
    }
}

pub(crate) fn can_separate(byte: u8) -> bool {
    byte.is_ascii() && !matches!(byte, b'"' | b'\n' | b'\r')
}
