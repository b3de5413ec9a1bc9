//! Turns a file of any format into items.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use brooklet_formats::{CONTAINER_MAGIC, Container};
use brooklet_record::Record;
use brooklet_record::fields::Spelling;
use brooklet_record::limits::RECORD_BYTES;

use crate::csv::Table;
use crate::encoding;
use crate::json::{self, Values};
use crate::lines::{Input, Line, oversized};
use crate::{Error, Format, Item, Options, Stop};

/// The items of one file. Nothing follows an [`Error`].
pub struct Reader {
    name: String,
    options: Options,
    input: Input,
    state: State,
}

enum State {
    /// JSON whose shape shows only once something arrives.
    UnseenJson,
    Lines,
    Values(Values),
    Table(Box<Table>),
    /// With the number of the last record.
    Avro(Box<Container<Box<dyn BufRead + Send>>>, u64),
    Ended,
}

impl Reader {
    /// Reads the first bytes, or a bounded sample of CSV. `name` is for messages.
    pub fn new(input: Box<dyn Read + Send>, name: &str, options: Options) -> Result<Reader, Error> {
        let start = || -> Result<_, Stop> {
            let begun = encoding::begin(input)?;
            if let Some(rest) = begun.head.strip_prefix(CONTAINER_MAGIC) {
                let rest = BufReader::new(Cursor::new(rest.to_vec()).chain(begun.input));
                let container = Container::open(Box::new(rest) as Box<dyn BufRead + Send>);
                let container =
                    container.map_err(|it| Stop::File(format!("is an Avro file, and {it}")))?;
                let no_text = Input::new(encoding::begin(Box::new(io::empty()))?, None)?;
                return Ok((no_text, State::Avro(Box::new(container), 0)));
            }
            let mut input = Input::new(begun, options.encoding)?;
            let state = match options.format {
                Format::Csv => match Table::detect(&mut input, &options)? {
                    Some(table) => return Ok((input, State::Table(Box::new(table)))),
                    None => return Ok((input, State::Ended)),
                },
                Format::Json => State::UnseenJson,
                Format::Lines | Format::Records => State::Lines,
            };
            input.skip_through(options.skip_rows)?;
            Ok((input, state))
        };
        let (input, state) = start().map_err(|stop| stop.in_file(name))?;
        Ok(Reader { name: name.into(), options, input, state })
    }

    /// What was detected that a user should be told. The list grows as the file is read: a totals
    /// row, for one, shows only at the end.
    pub fn notes(&self) -> &[String] {
        &self.input.notes
    }

    fn read(&mut self) -> Result<Option<Item>, Stop> {
        match &mut self.state {
            State::UnseenJson => {
                // A comment or a Markdown fence says nothing about the shape of what follows.
                if matches!(self.input.skip_space()?, Some(b'/' | b'#' | b'`')) {
                    return self.read_line();
                }
                let by_line = json::is_one_value_a_line(&mut self.input)?;
                self.state = if by_line { State::Lines } else { State::Values(Values::default()) };
                self.read()
            }
            State::Lines => self.read_line(),
            State::Values(values) => values.next(&mut self.input),
            State::Table(table) => table.next(&mut self.input),
            State::Avro(container, number) => {
                *number += 1;
                let json = container.next().transpose();
                let json =
                    json.map_err(|it| Stop::File(format!("record {number} cannot be read: {it}")))?;
                Ok(json.map(|json| Item::payload(*number, json)))
            }
            State::Ended => Ok(None),
        }
    }

    fn read_line(&mut self) -> Result<Option<Item>, Stop> {
        while let Some(Line { number: line, bytes, is_cut }) = self.input.line()? {
            if is_cut {
                return Ok(Some(oversized(line, bytes)));
            }
            if bytes.trim_ascii().is_empty() {
                continue;
            }
            return Ok(Some(match self.options.format {
                Format::Records => match Record::parse(&bytes) {
                    Ok(record) => Item::Record { line, record },
                    Err(problem) => Item::Bad {
                        line,
                        bytes,
                        reason: format!("not a line of records: {problem}"),
                    },
                },
                _ => Item::payload(line, bytes),
            }));
        }
        Ok(None)
    }

    fn with_key(&self, item: Item) -> Item {
        match (item, &self.options.key) {
            (Item::Record { line, mut record }, Some(field)) => {
                let key = field.key(&record.row(), Spelling::Canonical);
                match key.map(|key| key.into_owned()).map_err(|lack| lack.to_string()) {
                    Ok(key) => {
                        record.key = Some(key);
                        Item::Record { line, record }
                    }
                    Err(problem) => Item::Bad {
                        line,
                        bytes: record.value.unwrap_or_default(),
                        reason: format!("the --key {problem}"),
                    },
                }
            }
            (item, _) => item,
        }
    }
}

impl Item {
    pub(crate) fn payload(line: u64, value: Vec<u8>) -> Item {
        if value.len() > RECORD_BYTES.get() {
            return oversized(line, value);
        }
        Item::Record { line, record: Record { value: Some(value), ..Record::default() } }
    }
}

impl Iterator for Reader {
    type Item = Result<Item, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let read = self.read().transpose();
        if !matches!(read, Some(Ok(_))) {
            self.state = State::Ended;
        }
        Some(read?.map(|item| self.with_key(item)).map_err(|stop| stop.in_file(&self.name)))
    }
}
