//! Decides whether a cell is null, a number or text, and writes it as JSON.

use std::collections::BTreeSet;

use brooklet_record::text::quote;

use super::nulls::{Nulls, Setting};
use super::number::{self, Mark, Number, Reading};
use super::row::Row;

/// The decimal marks that unambiguous numbers have used.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Evidence {
    #[default]
    None,
    For(Mark),
    Mixed,
}

impl Evidence {
    fn add(&mut self, mark: Mark) {
        let agrees = *self == Evidence::None || *self == Evidence::For(mark);
        *self = if agrees { Evidence::For(mark) } else { Evidence::Mixed };
    }
}

#[derive(Clone, Default)]
struct Column {
    /// Mostly text, so only what is plainly a number counts as one.
    is_text: bool,
    /// It holds numbers or times. None until it has shown anything but nulls.
    has_values: Option<bool>,
    evidence: Evidence,
    /// The mark by which ambiguous numbers here have been read.
    assumed: Option<Mark>,
}

pub(super) struct Cells {
    nulls: Nulls,
    columns: Vec<Column>,
    /// From `--decimal`.
    given: Option<Mark>,
    evidence: Evidence,
    is_comma_separated: bool,
    quotes_all: bool,
    /// The doubtful spellings of null that the sample has among numbers or times.
    nulls_in_use: BTreeSet<String>,
    /// The first number that was read with a decimal comma that nobody asked for.
    pub(super) first_comma: Option<String>,
}

impl Cells {
    pub(super) fn learn(
        header: &Row,
        sample: &[&Row],
        width: usize,
        nulls: Nulls,
        given: Option<Mark>,
        is_comma_separated: bool,
    ) -> Cells {
        let (mut columns, mut evidence) = (vec![Column::default(); width], Evidence::None);
        let mut nulls_in_use = BTreeSet::new();
        for (index, column) in columns.iter_mut().enumerate() {
            let cells = || sample.iter().map(|row| row.cell(index));
            let (values, words): (Vec<_>, Vec<_>) = cells()
                .filter(|cell| !nulls.contains(cell))
                .partition(|cell| number::is_value(cell));
            column.has_values =
                (values.len() + words.len() > 0).then_some(values.len() >= words.len());
            if column.has_values == Some(true) {
                nulls_in_use
                    .extend(cells().filter(|cell| Nulls::is_doubtful(cell)).map(String::from));
            }
            let (mut numbers, mut texts, mut doubtful, mut marks) = (0, 0, 0, Vec::new());
            for cell in cells().filter(|cell| !nulls.contains(cell)) {
                match number::reading(cell) {
                    Reading::Text => texts += 1,
                    Reading::Either(Number { is_doubtful: true, .. }) => doubtful += 1,
                    Reading::Either(_) | Reading::Ambiguous { .. } => numbers += 1,
                    Reading::Only(mark, _) => marks.push(mark),
                }
            }
            numbers += marks.len();
            column.is_text = texts > numbers || (numbers == 0 && doubtful > 0);
            for mark in marks.into_iter().filter(|_| !column.is_text) {
                column.evidence.add(mark);
                evidence.add(mark);
            }
        }
        let is_quoted = |row: &&Row| (0..width.min(row.width())).all(|index| row.is_quoted(index));
        let quotes_all = sample.iter().chain([&header]).all(is_quoted);
        Cells {
            nulls,
            columns,
            given,
            evidence,
            is_comma_separated,
            quotes_all,
            nulls_in_use,
            first_comma: None,
        }
    }

    /// Returns the number that it wrote, if it wrote one. An error says why the cell is ambiguous,
    /// worded to follow the cell.
    pub(super) fn write<'a>(
        &mut self,
        index: usize,
        (cell, is_quoted): (&'a str, bool),
        out: &mut Vec<u8>,
    ) -> Result<Option<Number<'a>>, String> {
        let (trimmed, has_values) = (cell.trim(), &mut self.columns[index].has_values);
        if has_values.is_none() && !self.nulls.contains(trimmed) {
            *has_values = Some(number::is_value(trimmed));
        }
        let is_among_values = has_values.unwrap_or_else(|| self.nulls_in_use.contains(cell));
        let setting = Setting { is_quoted, is_among_values, quotes_all: self.quotes_all };
        if self.nulls.is_null(cell, setting) {
            out.extend_from_slice(b"null");
            return Ok(None);
        }
        let number = self.number(index, trimmed)?;
        match &number {
            Some(number) => out.extend_from_slice(number.json.as_bytes()),
            None => serde_json::to_writer(out, cell).map_err(|error| error.to_string())?,
        }
        Ok(number)
    }

    fn number<'a>(&mut self, index: usize, cell: &'a str) -> Result<Option<Number<'a>>, String> {
        let column = &mut self.columns[index];
        if column.is_text {
            let mark = match (self.given, self.evidence) {
                (Some(mark), _) | (None, Evidence::For(mark)) => mark,
                _ => Mark::Point,
            };
            // Among codes, `1.10` is not `1.1`, nor `12E3` twelve thousand.
            let is_code = |json: &str| {
                json.contains(['e', 'E']) || (json.contains('.') && json.ends_with('0'))
            };
            let is_plain = |number: &Number| {
                !number.is_doubtful && number.json.len() == cell.len() && !is_code(&number.json)
            };
            return Ok(number::parse(cell, mark).filter(is_plain));
        }
        if let Some(mark) = self.given {
            return Ok(number::parse(cell, mark));
        }
        let (mark, number) = match number::reading(cell) {
            Reading::Text => return Ok(None),
            Reading::Either(number) => return Ok(Some(number)),
            Reading::Only(mark, _) if column.assumed.is_some_and(|assumed| assumed != mark) => {
                return Err(
                    "has another decimal mark than the rows before it were read with".into()
                );
            }
            Reading::Only(mark, number) => {
                column.evidence.add(mark);
                self.evidence.add(mark);
                (mark, number)
            }
            Reading::Ambiguous { point, comma } => {
                let mark = match (column.evidence, self.evidence) {
                    (Evidence::For(mark), _) | (Evidence::None, Evidence::For(mark)) => mark,
                    // Where the comma separates cells, the point is the standard.
                    (Evidence::None, Evidence::None)
                        if self.is_comma_separated && cell.contains('.') =>
                    {
                        Mark::Point
                    }
                    _ => {
                        let (point, comma) = (point.json, comma.json);
                        return Err(format!(
                            "is {point} with a decimal point, but {comma} with a decimal comma"
                        ));
                    }
                };
                column.assumed = Some(mark);
                (mark, if mark == Mark::Point { point } else { comma })
            }
        };
        if mark == Mark::Comma && self.first_comma.is_none() {
            self.first_comma = Some(format!("{} as {}", quote(cell.as_bytes()), number.json));
        }
        Ok(Some(number))
    }
}
