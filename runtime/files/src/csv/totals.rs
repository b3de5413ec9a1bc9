//! Tells a last row of totals from a company that is called Total.

use super::number::{self, Mark};
use super::row::Row;

const LABELS: &[&str] =
    &["total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale"];

/// Of each column's numbers so far.
pub(super) struct Sums(Vec<Sum>);

#[derive(Clone, Copy, Default)]
struct Sum {
    total: f64,
    /// How far the total may be off, because its numbers were rounded before they were written.
    variance: f64,
}

/// Half a unit of a number's last decimal place. An integer is taken to be exact.
fn rounding(json: &str) -> f64 {
    json.split_once('.').map_or(0.0, |(_, decimals)| 0.5 * 0.1_f64.powi(decimals.len() as i32))
}

pub(super) fn is_labelled(row: &Row) -> bool {
    let label = row.cells().map(str::trim).find(|cell| !cell.is_empty()).unwrap_or_default();
    LABELS.iter().any(|total| total.eq_ignore_ascii_case(label.trim_end_matches(':')))
}

impl Sums {
    pub(super) fn new(width: usize) -> Sums {
        Sums(vec![Sum::default(); width])
    }

    pub(super) fn add(&mut self, column: usize, json: &str) {
        let sum = &mut self.0[column];
        sum.total += json.parse::<f64>().unwrap_or_default();
        sum.variance += rounding(json).powi(2);
    }

    /// Whether all that follows a row's label is the sum of its column.
    pub(super) fn are_in(&self, row: &Row) -> bool {
        let is_sum = |(column, cell): (usize, &str)| {
            let Some(Sum { total, variance }) = self.0.get(column) else { return false };
            [Mark::Point, Mark::Comma].into_iter().filter_map(|mark| number::parse(cell, mark)).any(
                |it| {
                    let leeway = rounding(&it.json) + 2.0 * variance.sqrt() + total.abs() * 1e-12;
                    it.json.parse::<f64>().is_ok_and(|number| (number - total).abs() <= leeway)
                },
            )
        };
        let filled = row.cells().map(str::trim).enumerate().filter(|(_, cell)| !cell.is_empty());
        row.filled() > 1 && filled.skip(1).all(is_sum)
    }
}
