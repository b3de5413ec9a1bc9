//! Reading and writing columns.

use std::ops::Range;

use super::bindings::Column;

const NULL: u32 = 1 << 31;

#[expect(clippy::derivable_impls, reason = "the type is generated")]
impl Default for Column {
    fn default() -> Column {
        Column { data: Vec::new(), ends: Vec::new() }
    }
}

impl Column {
    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    /// None for a null cell, and past the last one.
    #[inline]
    pub(crate) fn get(&self, row: usize) -> Option<&[u8]> {
        self.range(row).map(|range| &self.data[range])
    }

    #[inline]
    fn range(&self, row: usize) -> Option<Range<usize>> {
        let end = *self.ends.get(row)?;
        (end & NULL == 0).then(|| self.start(row)..end as usize)
    }

    #[inline]
    fn start(&self, row: usize) -> usize {
        row.checked_sub(1).map_or(0, |before| (self.ends[before] & !NULL) as usize)
    }

    #[inline]
    pub(crate) fn push(&mut self, cell: Option<&[u8]>) {
        self.data.extend_from_slice(cell.unwrap_or_default());
        self.ends.push(self.data.len() as u32 | if cell.is_none() { NULL } else { 0 });
    }

    /// Makes a cell of what has been appended to `data` since the last one.
    #[inline]
    pub(crate) fn end_cell(&mut self) {
        self.ends.push(self.data.len() as u32);
    }

    /// Keeps at most `rows` cells, and drops any unfinished one.
    pub(crate) fn truncate(&mut self, rows: usize) {
        self.ends.truncate(rows);
        self.data.truncate(self.start(self.len()));
    }
}

/// A column of values whose UTF-8 has been checked in one pass, rather than string by string.
pub(super) struct Payloads<'a> {
    column: &'a Column,
    text: Option<&'a str>,
}

/// A value that is not null.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub(super) bytes: &'a [u8],
    /// None if the bytes are not UTF-8.
    pub(super) text: Option<&'a str>,
}

impl<'a> Payloads<'a> {
    pub(super) fn new(column: &'a Column) -> Payloads<'a> {
        Payloads { column, text: str::from_utf8(&column.data).ok() }
    }

    #[inline]
    pub(super) fn get(&self, row: usize) -> Option<Cell<'a>> {
        let range = self.column.range(row)?;
        let bytes = &self.column.data[range.clone()];
        // `get` refuses a cell that starts or ends inside a character.
        let text =
            self.text.and_then(|text| text.get(range)).or_else(|| str::from_utf8(bytes).ok());
        Some(Cell { bytes, text })
    }
}

/// The ranges that a list of ends marks off.
pub(super) fn runs(ends: &[u32]) -> impl Iterator<Item = Range<usize>> {
    ends.iter().scan(0, |start, &end| Some(std::mem::replace(start, end as usize)..end as usize))
}
