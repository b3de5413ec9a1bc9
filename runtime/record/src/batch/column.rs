use std::ops::Range;

/// Set in an entry of [`Column::ends`] whose cell is null.
const NULL: u32 = 1 << 31;

/// A sequence of nullable byte strings in one buffer. Guests see exactly this layout.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Column {
    data: Vec<u8>,
    ends: Vec<u32>,
}

impl Column {
    /// Adopts buffers from a guest, checking every offset.
    pub fn from_parts(data: Vec<u8>, ends: Vec<u32>) -> Result<Column, String> {
        let offsets = ends.iter().map(|end| (end & !NULL) as usize);
        if !offsets.clone().is_sorted() || offsets.max().unwrap_or(0) != data.len() {
            return Err("a column's offsets do not match its bytes".into());
        }
        Ok(Column { data, ends })
    }

    pub fn data(&self) -> &[u8] {
        &self.data
    }

    /// Where each cell ends in [`Self::data`]; the top bit marks a null.
    pub fn ends(&self) -> &[u32] {
        &self.ends
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<&[u8]> {
        let end = self.ends[row];
        (end & NULL == 0).then(|| &self.data[self.start(row)..end as usize])
    }

    /// Where a cell starts in [`Self::data`], or would.
    #[inline(always)]
    pub(super) fn start(&self, row: usize) -> usize {
        row.checked_sub(1).map_or(0, |before| (self.ends[before] & !NULL) as usize)
    }

    pub(super) fn reserve(&mut self, bytes: usize) {
        self.data.reserve(bytes);
    }

    /// Appends some of another column's cells.
    pub(super) fn extend(&mut self, other: &Column, rows: Range<usize>) {
        let (from, to) = (other.start(rows.start), self.data.len());
        self.data.extend_from_slice(&other.data[from..other.start(rows.end)]);
        assert!(self.data.len() < NULL as usize, "a column outgrew 2 GiB");
        self.ends.extend(other.ends[rows].iter().map(|end| end - from as u32 + to as u32));
    }

    pub fn clear(&mut self) {
        self.data.clear();
        self.ends.clear();
    }

    /// A copy of some cells.
    pub(super) fn select(&self, rows: &[u32]) -> Column {
        let room = self.data.len() / self.len().max(1) * rows.len();
        let mut selected = Column::with_room(rows.len(), room + room / 8);
        rows.iter().for_each(|row| selected.push(self.get(*row as usize)));
        selected
    }

    #[inline(always)]
    pub fn push(&mut self, cell: Option<&[u8]>) {
        if let Some(bytes @ [_, ..]) = cell {
            self.data.extend_from_slice(bytes);
        }
        // The record and output limits keep a batch far below this.
        assert!(self.data.len() < NULL as usize, "a column outgrew 2 GiB");
        self.ends.push(self.data.len() as u32 | if cell.is_none() { NULL } else { 0 });
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = Option<&[u8]>> {
        (0..self.len()).map(
            #[inline(always)]
            |row| self.get(row),
        )
    }

    pub fn with_room(cells: usize, bytes: usize) -> Column {
        Column { data: Vec::with_capacity(bytes), ends: Vec::with_capacity(cells) }
    }
}

impl<'a> FromIterator<Option<&'a [u8]>> for Column {
    fn from_iter<I: IntoIterator<Item = Option<&'a [u8]>>>(cells: I) -> Column {
        let mut column = Column::default();
        cells.into_iter().for_each(|cell| column.push(cell));
        column
    }
}
