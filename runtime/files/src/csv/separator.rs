//! Finds the character that separates cells.

use std::collections::BTreeMap;

use brooklet_record::text::quote;

use super::number::{Reading, reading};
use super::row::{Row, readable_rows};
use crate::Stop;
use crate::lines::Line;
use crate::options::can_separate;

const CANDIDATES: [u8; 4] = *b",;\t|";

/// The separator that Excel's `sep=;` line declares.
pub(super) fn declared(line: &[u8]) -> Option<u8> {
    let line = line.strip_prefix(b"\"").unwrap_or(line);
    let (word, [separator, rest @ ..]) = line.split_at_checked(4)? else { return None };
    let is_alone = rest.iter().all(|byte| byte == separator || b"\" ".contains(byte));
    (word.eq_ignore_ascii_case(b"sep=") && is_alone && can_separate(*separator))
        .then_some(*separator)
}

struct Fit {
    separator: u8,
    score: isize,
    /// No cell holds another candidate, except as part of a number.
    is_clean: bool,
    line: u64,
}

/// `None` for a file of one column. With `header_is_first`, the first row must split too.
pub(super) fn detect(
    sample: &[Line],
    header_is_first: bool,
    expected: &[String],
) -> Result<Option<u8>, Stop> {
    let whole = readable_rows(sample, None)?;
    if let [first, rest @ ..] = &whole[..]
        && !first.bytes().iter().any(|byte| CANDIDATES.contains(byte))
        && (header_is_first
            || expected.iter().any(|name| name.eq_ignore_ascii_case(first.cell(0)))
            || rest.iter().all(|row| is_clean(row.cell(0))))
    {
        return Ok(None);
    }
    let mut fits = Vec::new();
    for separator in CANDIDATES {
        if sample.iter().any(|line| line.bytes.contains(&separator)) {
            let rows = readable_rows(sample, Some(separator))?;
            if !header_is_first || rows.first().is_some_and(|header| header.width() > 1) {
                fits.extend(fit(separator, &rows));
            }
        }
    }
    let best = fits.iter().map(|fit| fit.score).max();
    fits.retain(|fit| Some(fit.score) == best);
    if fits.iter().any(|fit| fit.is_clean) {
        fits.retain(|fit| fit.is_clean);
    }
    match &fits[..] {
        [] => Ok(None),
        [only] => Ok(Some(only.separator)),
        [one, other, ..] => Err(Stop::Line(
            one.line,
            format!(
                "both {} and {} split the rows evenly; say which separates cells with --delimiter",
                quote(&[one.separator]),
                quote(&[other.separator]),
            ),
        )),
    }
}

/// How evenly `rows` are split. Rows above the table cost nothing, as they may be titles.
fn fit(separator: u8, rows: &[Row]) -> Option<Fit> {
    let mut counts = BTreeMap::new();
    for row in rows.iter().filter(|row| row.width() > 1) {
        *counts.entry(row.width()).or_insert(0_usize) += 1;
    }
    let (width, _) = counts.into_iter().max_by_key(|(_, count)| *count)?;
    let table = &rows[rows.iter().position(|row| row.width() > 1)?..];
    let unsplit = table.iter().filter(|row| row.width() == 1).count();
    let is_even =
        |row: &&Row| (row.used_width()..=row.width() + 1).contains(&width) && row.width() > 1;
    let even = table.iter().filter(is_even).count();
    // In a column of text, some rows hold a comma by chance.
    let is_chance = table.len() < rows.len() && (even < 2 || unsplit >= even);
    (!is_chance).then(|| Fit {
        separator,
        score: even.cast_signed() - unsplit.cast_signed(),
        is_clean: table.iter().filter(is_even).all(|row| row.cells().all(is_clean)),
        line: table[0].line(),
    })
}

fn is_clean(cell: &str) -> bool {
    !cell.bytes().any(|byte| CANDIDATES.contains(&byte)) || !matches!(reading(cell), Reading::Text)
}
