//! Decides whether a cell is null, a number or text, and writes it as JSON.

use brooklet_engine::text::quote;

use super::number::{self, Mark, Number, Reading};
use super::row::Row;

/// Letter case counts: `Na` is sodium, and `Nan` a name.
const NULLS: &[&str] = &[
    "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", "Null", "NaN", "nan", "NAN", "\\N", "-",
    "--", "---", "\u{2013}", "\u{2014}",
];

/// The spellings of null that the user added.
pub(super) struct Nulls(pub(super) Vec<String>);

impl Nulls {
    pub(super) fn contains(&self, cell: &str) -> bool {
        cell.is_empty()
            || (cell.len() <= 4 && NULLS.contains(&cell))
            || self.0.iter().any(|null| null.trim() == cell)
    }
}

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
    /// The first number that was read with a decimal comma that nobody asked for.
    pub(super) first_comma: Option<String>,
}

impl Cells {
    pub(super) fn learn(
        sample: &[&Row],
        width: usize,
        nulls: Nulls,
        given: Option<Mark>,
        is_comma_separated: bool,
    ) -> Cells {
        let (mut columns, mut evidence) = (vec![Column::default(); width], Evidence::None);
        for (index, column) in columns.iter_mut().enumerate() {
            let (mut numbers, mut texts, mut doubtful, mut marks) = (0, 0, 0, Vec::new());
            for cell in
                sample.iter().map(|row| row.cell(index)).filter(|cell| !nulls.contains(cell))
            {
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
        Cells { nulls, columns, given, evidence, is_comma_separated, first_comma: None }
    }

    /// An error says why the cell is ambiguous, worded to follow the cell.
    pub(super) fn write(
        &mut self,
        index: usize,
        cell: &str,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let trimmed = cell.trim();
        if self.nulls.contains(trimmed) {
            out.extend_from_slice(b"null");
        } else if let Some(number) = self.number(index, trimmed)? {
            out.extend_from_slice(number.json.as_bytes());
        } else {
            serde_json::to_writer(out, cell).map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    fn number<'a>(&mut self, index: usize, cell: &'a str) -> Result<Option<Number<'a>>, String> {
        let column = &mut self.columns[index];
        if column.is_text {
            let mark = match (self.given, self.evidence) {
                (Some(mark), _) | (None, Evidence::For(mark)) => mark,
                _ => Mark::Point,
            };
            let is_plain = |number: &Number| !number.is_doubtful && number.json.len() == cell.len();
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
