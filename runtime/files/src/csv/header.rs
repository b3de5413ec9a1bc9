//! Finds the header among the first rows, and names the columns.

use std::collections::{HashMap, HashSet};

use brooklet_record::text::quote;

use super::nulls::Nulls;
use super::number::is_value;
use super::row::Row;
use crate::{Options, Stop};

/// What the data looks like, judged by the later half of the sample.
struct Body<'a> {
    rows: &'a [Row],
    nulls: &'a Nulls,
    width: usize,
    /// The columns that hold numbers, dates or times.
    valued: Vec<usize>,
}

impl<'a> Body<'a> {
    fn new(rows: &'a [Row], nulls: &'a Nulls) -> Body<'a> {
        let rows = &rows[rows.len() / 2..];
        let mut widths: Vec<usize> =
            rows.iter().map(Row::used_width).filter(|width| *width > 1).collect();
        widths.sort_unstable();
        let width = widths.get(widths.len().saturating_sub(1) / 2).copied().unwrap_or(1);
        let mut body = Body { rows, nulls, width, valued: Vec::new() };
        body.valued = (0..width)
            .filter(|column| {
                let (values, texts) = body.count(rows.iter().map(|row| row.cell(*column)));
                values > 0 && values >= texts
            })
            .collect();
        body
    }

    /// How many of `cells` are values, and how many are text.
    fn count<'c>(&self, cells: impl Iterator<Item = &'c str>) -> (usize, usize) {
        cells.filter(|cell| !self.nulls.contains(cell)).fold((0, 0), |(values, texts), cell| {
            if is_value(cell) { (values + 1, texts) } else { (values, texts + 1) }
        })
    }

    /// Whether `row` has words where the data has values.
    fn has_words(&self, row: &Row) -> bool {
        let (values, texts) = self.count(self.valued.iter().map(|column| row.cell(*column)));
        texts > values
    }

    /// Whether `row` spans the table, as a title does not.
    fn is_spanned_by(&self, row: &Row) -> bool {
        row.width() >= self.width
            && row.filled() * 2 >= self.width
            && row.used_width() >= self.width.min(2)
    }

    /// Whether `row` shares a label with a later row, as data does and units do not.
    fn shares_a_label(&self, row: &Row) -> bool {
        (0..self.width).filter(|column| !self.valued.contains(column)).any(|column| {
            let label = row.cell(column);
            !self.nulls.contains(label)
                && self
                    .rows
                    .iter()
                    .any(|other| other.line() > row.line() && other.cell(column) == label)
        })
    }
}

fn is_remark(row: &Row) -> bool {
    row.cell(0).starts_with('#') || row.cell(0).ends_with(':')
}

/// The header's index in `rows`, which must not be empty.
pub(super) fn find(rows: &[Row], nulls: &Nulls, options: &Options) -> Result<usize, Stop> {
    let body = Body::new(rows, nulls);
    let expected: HashSet<String> =
        options.expected_columns.iter().map(|name| folded(name)).collect();
    let is_expected = |row: &Row| row.cells().any(|cell| expected.contains(&folded(cell)));
    let spanning = || (0..rows.len()).filter(|index| body.is_spanned_by(&rows[*index]));
    let Some(first) = spanning().find(|index| !is_remark(&rows[*index])).or(spanning().next())
    else {
        return Ok(0);
    };
    if body.valued.is_empty() {
        // All is text, so only a short row above a fuller one can be told from a header.
        let is_title = rows[first].used_width() < body.width && !is_expected(&rows[first]);
        let full = spanning().find(|index| *index > first && rows[*index].filled() >= body.width);
        return Ok(full.filter(|_| is_title).unwrap_or(first));
    }

    let is_named = |index: &usize| body.has_words(&rows[*index]) || is_expected(&rows[*index]);
    let is_data = |index: &usize| {
        !is_named(index) && !is_remark(&rows[*index]) && rows[*index].used_width() >= body.width
    };
    let data = spanning().find(is_data).unwrap_or(rows.len());
    let mut candidates: Vec<usize> =
        spanning().take_while(|index| *index < data).filter(is_named).collect();
    if candidates.iter().any(|index| !is_remark(&rows[*index])) {
        candidates.retain(|index| !is_remark(&rows[*index]));
    }
    // A title, or a line that groups the columns, has fewer cells than the header below it.
    let Some(header) = candidates.into_iter().rev().max_by_key(|index| rows[*index].filled())
    else {
        return Err(no_header(&rows[if data < rows.len() { data } else { first }]));
    };

    let skipped = usize::try_from(options.skip_rows).unwrap_or(usize::MAX);
    let below = rows[header + 1..].iter().skip(skipped).filter(|row| !row.repeats(&rows[header]));
    let is_header_like =
        |row: &&Row| row.width() >= body.width && body.has_words(row) && !body.shares_a_label(row);
    match below.take_while(is_header_like).last() {
        Some(last) => Err(several_headers(&rows[header..], last)),
        None => Ok(header),
    }
}

fn no_header(data: &Row) -> Stop {
    let (line, shown) = (data.line(), quote(&data.bytes()));
    let problem = format!(
        "{shown} looks like data, and no header row with as many cells is above it. Give the header's line \
         with --header-row, or --header-row 0 to name the columns column_1, column_2 and so on"
    );
    Stop::Line(line, problem)
}

/// `rows` begins with the first line that could be the header.
fn several_headers(rows: &[Row], last: &Row) -> Stop {
    let (first, last) = (rows[0].line(), last.line());
    let below = rows.iter().take_while(|row| row.line() < last).count();
    let problem = format!(
        "lines {first} to {last} all look like headers. Use --header-row {first} --skip-rows {below} for the \
         names in line {first}, --header-row {last} for those in line {last}, or --header-row {first} alone \
         if the rest is data"
    );
    Stop::Line(first, problem)
}

fn folded(name: &str) -> String {
    name.trim().to_lowercase()
}

/// Distinct names for `width` columns.
pub(super) fn names(
    header: &Row,
    width: usize,
    expected: &[String],
    notes: &mut Vec<String>,
) -> Vec<String> {
    let mut names: Vec<String> = (0..width).map(|column| header.cell(column).into()).collect();
    for wanted in expected {
        let folded_wanted = folded(wanted);
        if !names.contains(wanted)
            && let Some(name) = names
                .iter_mut()
                .find(|name| folded(name) == folded_wanted && !expected.contains(name))
        {
            name.clone_from(wanted);
        }
    }
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let (mut seen, mut renamed) = (HashMap::new(), Vec::new());
    for (column, name) in names.iter_mut().enumerate() {
        let stem = if name.is_empty() { format!("column_{}", column + 1) } else { name.clone() };
        let count = seen.entry(stem.clone()).or_insert(0_u64);
        *count += 1;
        if name.is_empty() || *count > 1 {
            *name = if *count > 1 { format!("{stem}_{count}") } else { stem.clone() };
            while !taken.insert(name.clone()) {
                *count += 1;
                *name = format!("{stem}_{count}");
            }
            renamed.push(quote(name.as_bytes()));
        }
    }
    if !renamed.is_empty() && header.width() > 0 {
        let more = if renamed.len() > 10 { ", …" } else { "" };
        renamed.truncate(10);
        notes.push(format!(
            "columns with an empty or repeated name are called {}{more}",
            renamed.join(", ")
        ));
    }
    names
}
