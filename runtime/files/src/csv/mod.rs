//! Turns the rows of a table into JSON objects.

mod cells;
mod header;
mod nulls;
mod number;
mod preamble;
mod row;
mod separator;
mod totals;

use std::io;

use brooklet_record::text::quote;

use self::cells::Cells;
use self::nulls::Nulls;
use self::number::Mark;
use self::preamble::{Preamble, sample};
use self::row::{Flaw, Row, describe, read_row, readable_rows};
use self::totals::Sums;
use crate::lines::{Input, oversized};
use crate::options::can_separate;
use crate::{Item, Options, Stop};

pub(crate) struct Table {
    delimiter: Option<u8>,
    /// Has no cells if the file has no header.
    header: Row,
    names: Vec<String>,
    /// What precedes each column's value in an object, such as `,"name":`.
    prefixes: Vec<String>,
    cells: Cells,
    row: Row,
    /// The length of the last object, as a guess at the next.
    object_bytes: usize,
    sums: Sums,
    /// A row labelled as a total was data, so the last one is too.
    totals_are_data: bool,
    noted_comma: bool,
    noted_repeat: bool,
}

impl Table {
    /// Reads up to the first row of data. `None` if the file is empty.
    pub(crate) fn detect(input: &mut Input, options: &Options) -> Result<Option<Table>, Stop> {
        let decimal = check_flags(options)?;
        let nulls = Nulls(options.null.clone());
        let Some(Preamble { delimiter, header }) = preamble::read(input, options, &nulls)? else {
            return Ok(None);
        };
        let lines = sample(input)?;
        let rows = readable_rows(&lines, delimiter)?;
        input.unread(lines);
        let width = match header.width() {
            0 => rows.first().map_or(1, Row::width),
            // A name may be empty, but a separator at the end of every line makes no column.
            _ => (rows.iter().map(Row::used_width).filter(|used| *used <= header.width()))
                .fold(header.used_width(), usize::max),
        };
        let data: Vec<&Row> =
            rows.iter().filter(|row| fits(row, width) && !row.repeats(&header)).collect();
        let names = header::names(&header, width, &options.expected_columns, &mut input.notes);
        let prefix = |(column, name): (usize, &String)| {
            format!(
                "{}{}:",
                if column == 0 { '{' } else { ',' },
                serde_json::Value::from(name.as_str())
            )
        };
        Ok(Some(Table {
            delimiter,
            prefixes: names.iter().enumerate().map(prefix).collect(),
            cells: Cells::learn(
                &header,
                &data,
                width,
                nulls,
                decimal,
                delimiter.is_none_or(|byte| byte == b','),
            ),
            header,
            names,
            row: Row::default(),
            object_bytes: 0,
            sums: Sums::new(width),
            totals_are_data: false,
            noted_comma: false,
            noted_repeat: false,
        }))
    }

    pub(crate) fn next(&mut self, input: &mut Input) -> Result<Option<Item>, Stop> {
        while read_row(input, self.delimiter, &mut self.row)? {
            let (line, width) = (self.row.line(), self.names.len());
            let flaw = self.row.flaw;
            let reason = match flaw {
                Some(Flaw::TooLong) => return Ok(Some(oversized(line, self.row.bytes()))),
                Some(flaw) => format!("the row {}", describe(flaw)),
                None if self.row.repeats(&self.header) => {
                    if !std::mem::replace(&mut self.noted_repeat, true) {
                        input.notes.push(format!(
                            "skipped repeats of the header, the first in line {line}"
                        ));
                    }
                    continue;
                }
                None if self.is_totals_row(input)? => {
                    input.notes.push(format!(
                        "ignored the totals in line {line}: {}",
                        quote(&self.row.bytes())
                    ));
                    continue;
                }
                None if fits(&self.row, width) => return self.object(input).map(Some),
                None => {
                    let (cells, remedy) = match self.row.width() {
                        1 => ("1 cell".into(), ""),
                        n if n < width => (format!("{n} cells"), ""),
                        n => (
                            format!("{n} cells"),
                            "; put quotes around a cell that holds the separator",
                        ),
                    };
                    format!("the row has {cells}, but the header has {width}{remedy}")
                }
            };
            return Ok(Some(Item::Bad { line, bytes: self.row.bytes(), reason }));
        }
        Ok(None)
    }

    fn object(&mut self, input: &mut Input) -> Result<Item, Stop> {
        let mut object = Vec::with_capacity(self.object_bytes.min(4096) + 16);
        for (column, (prefix, cell)) in self.prefixes.iter().zip(self.row.cells()).enumerate() {
            object.extend_from_slice(prefix.as_bytes());
            let number = self
                .cells
                .write(column, (cell, self.row.is_quoted(column)), &mut object)
                .map_err(|problem| {
                    let (cell, name) =
                        (quote(cell.as_bytes()), quote(self.names[column].as_bytes()));
                    let remedy = "say which the file uses with --decimal . or --decimal ,";
                    Stop::Line(
                        self.row.line(),
                        format!("{cell} in column {name} {problem}; {remedy}"),
                    )
                })?;
            number.into_iter().for_each(|number| self.sums.add(column, &number.json));
        }
        object.push(b'}');
        self.object_bytes = object.len();
        if let (Some(example), false) = (&self.cells.first_comma, self.noted_comma) {
            input.notes.push(format!("read numbers with a decimal comma, such as {example}"));
            self.noted_comma = true;
        }
        Ok(Item::payload(self.row.line(), object))
    }

    /// Whether the row is the file's last, and holds only a label such as `Total` and the sums.
    fn is_totals_row(&mut self, input: &mut Input) -> io::Result<bool> {
        if self.totals_are_data || !totals::is_labelled(&self.row) {
            return Ok(false);
        }
        let mut next = Row::default();
        if read_row(input, self.delimiter, &mut next)? {
            input.unread(next.lines);
            self.totals_are_data = true;
            return Ok(false);
        }
        let is_totals = self.sums.are_in(&self.row);
        if !is_totals {
            let (line, row) = (self.row.line(), quote(&self.row.bytes()));
            input.notes.push(format!("kept line {line}, whose numbers are not the totals: {row}"));
        }
        Ok(is_totals)
    }
}

/// Returns the decimal mark that was given.
fn check_flags(options: &Options) -> Result<Option<Mark>, Stop> {
    if options.delimiter.is_some_and(|byte| !can_separate(byte)) {
        return Err(Stop::File(
            "--delimiter must be an ASCII character, and no quote or line end".into(),
        ));
    }
    match options.decimal {
        None => Ok(None),
        Some('.') => Ok(Some(Mark::Point)),
        Some(',') => Ok(Some(Mark::Comma)),
        Some(other) => Err(Stop::File(format!("--decimal must be . or , and not {other:?}"))),
    }
}

fn fits(row: &Row, width: usize) -> bool {
    (row.used_width()..=row.width()).contains(&width)
}
