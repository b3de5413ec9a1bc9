//! The flags that say how to read a file, and which source it is for.

use std::io::{self, Read};
use std::path::Path;

use anyhow::{Result, bail};
use brooklet_files::{Format, Options, Reader, parse_delimiter};
use brooklet_plan::definition::{Pipeline, Rekey, Source, check_name};
use brooklet_record::fields::Field;
use brooklet_record::text::suggest;

use crate::output::WrongUsage;

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct InputArgs {
    /// json, csv, lines or records [default: by the file's extension, else lines]
    #[arg(long, value_name = "FORMAT", help_heading = "Reading files")]
    pub(crate) input_format: Option<Format>,
    /// The file's encoding, such as utf-16le or windows-1250 [default: detected]
    #[arg(long, value_name = "NAME", value_parser = brooklet_files::parse_encoding, help_heading = "Reading files")]
    pub(crate) encoding: Option<&'static encoding_rs::Encoding>,
    /// What separates a CSV file's cells: one character, or `tab` [default: detected]
    #[arg(long, value_name = "CHARACTER", value_parser = parse_delimiter, help_heading = "Reading files")]
    pub(crate) delimiter: Option<u8>,
    /// A CSV file's decimal mark, `.` or `,` [default: detected]
    #[arg(long, value_name = "MARK", value_parser = parse_decimal, help_heading = "Reading files")]
    pub(crate) decimal: Option<char>,
    /// The line of a CSV file's header, counted from 1; 0 if it has none [default: detected]
    #[arg(long, value_name = "LINE", help_heading = "Reading files")]
    pub(crate) header_row: Option<u64>,
    /// Rows to skip after a CSV file's header, or at the top of another file
    #[arg(long, value_name = "COUNT", default_value_t = 0, help_heading = "Reading files")]
    pub(crate) skip_rows: u64,
    /// Another spelling of null in a CSV cell; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Reading files")]
    pub(crate) null: Vec<String>,
    /// The field that becomes each record's key
    #[arg(long, value_name = "FIELD", value_parser = parse_field, help_heading = "Reading files")]
    pub(crate) key: Option<Field>,
}

fn parse_decimal(text: &str) -> Result<char, String> {
    match text {
        "." => Ok('.'),
        "," => Ok(','),
        _ => Err("the decimal mark is . or ,".into()),
    }
}

pub(super) fn parse_field(name: &str) -> Result<Field, String> {
    Field::parse([name])
}

impl InputArgs {
    /// Opens a file, or `-`, whose records are for `source`.
    pub(crate) fn open(&self, path: &str, source: Option<&Source>) -> Result<Reader> {
        Ok(Reader::new(bytes_of(path)?, name_of(path), self.options(path, source))?)
    }

    /// Opens what `watch` makes of the file's bytes, and expects the fields that steps name too.
    pub(crate) fn open_for(
        &self,
        path: &str,
        pipeline: &Pipeline,
        source: &Source,
        watch: impl FnOnce(Box<dyn Read + Send>) -> Box<dyn Read + Send>,
    ) -> Result<Reader> {
        let mut options = self.options(path, Some(source));
        for step in &pipeline.steps {
            if let Some(Rekey::Field(key)) = &step.key {
                options.expected_columns.extend(names_in(key));
            }
            options.expected_columns.extend(step.with_key.iter().flat_map(names_in));
            options.expected_columns.extend(step.params["field"].as_str().map(Into::into));
        }
        Ok(Reader::new(watch(bytes_of(path)?), name_of(path), options)?)
    }

    fn options(&self, path: &str, source: Option<&Source>) -> Options {
        let path = Path::new(path);
        let implied = match source {
            _ if path.extension().is_some_and(|ending| ending == "records") => Format::Records,
            Some(source) if source.decode.is_some() => Format::Lines,
            _ => Format::of_path(path),
        };
        let fields = source.into_iter().flat_map(|source| [&source.time, &source.key]);
        Options {
            format: self.input_format.unwrap_or(implied),
            delimiter: self.delimiter,
            encoding: self.encoding,
            decimal: self.decimal,
            header_row: self.header_row,
            skip_rows: self.skip_rows,
            null: self.null.clone(),
            key: self.key.clone(),
            expected_columns: fields.chain([&self.key]).flatten().flat_map(names_in).collect(),
        }
    }
}

/// The value's fields that `field` reads. It prints as quoted names with ` + ` between them.
fn names_in(field: &Field) -> Vec<String> {
    field.value_names().map(Into::into).collect()
}

fn bytes_of(path: &str) -> Result<Box<dyn Read + Send>> {
    Ok(if path == "-" { Box::new(io::stdin()) } else { brooklet_files::open(Path::new(path))? })
}

/// What messages call the file.
pub(crate) fn name_of(path: &str) -> &str {
    if path == "-" { "stdin" } else { path }
}

/// Splits `[SOURCE=]FILE` into the source's index and the file.
pub(crate) fn source_and_file<'a>(
    pipeline: &Pipeline,
    argument: &'a str,
) -> Result<(usize, &'a str)> {
    let names = || pipeline.sources.iter().map(|source| source.name.as_str());
    if let Some((name, file)) = argument.split_once('=') {
        if let Some(source) = names().position(|known| known == name) {
            return Ok((source, file));
        }
        if check_name(name).is_ok() && !Path::new(argument).exists() {
            bail!(WrongUsage(format!("there is no source {name:?}{}", suggest(name, names()))));
        }
    }
    if pipeline.sources.len() != 1 {
        bail!(WrongUsage(format!(
            "say which source reads {argument}, as in --input SOURCE={argument}; the sources are {}",
            names().collect::<Vec<_>>().join(", ")
        )));
    }
    Ok((0, argument))
}
