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

    #[inline]
    pub fn get(&self, row: usize) -> Option<&[u8]> {
        let end = self.ends[row];
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before] & !NULL);
        (end & NULL == 0).then(|| &self.data[start as usize..end as usize])
    }

    #[inline]
    pub fn push(&mut self, cell: Option<&[u8]>) {
        self.data.extend_from_slice(cell.unwrap_or_default());
        // The record and output limits keep a batch far below this.
        assert!(self.data.len() < NULL as usize, "a column outgrew 2 GiB");
        self.ends.push(self.data.len() as u32 | if cell.is_none() { NULL } else { 0 });
    }

    pub fn iter(&self) -> impl Iterator<Item = Option<&[u8]>> {
        (0..self.len()).map(|row| self.get(row))
    }

    pub(crate) fn with_room(cells: usize, bytes: usize) -> Column {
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
