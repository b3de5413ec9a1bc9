//! A batch that is being written.

use brooklet_record::batch::{Row, headers};
use bytes::Bytes;

use super::header::{HEADER_BYTES, IS_TRANSACTIONAL};
use super::{Compression, Header};

/// Fewer bytes are not worth compressing.
const SMALL_BYTES: usize = 512;

/// What lets a broker drop a repeated batch, and refuse a fenced producer's.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ProducerId {
    pub(crate) id: i64,
    pub(crate) epoch: i16,
    pub(crate) is_transactional: bool,
}

#[derive(Default)]
pub(crate) struct OpenBatch {
    records: Vec<u8>,
    count: usize,
    first_time: i64,
    highest_time: i64,
    /// The next batch is likely to be as large as the last.
    last_bytes: usize,
}

impl OpenBatch {
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// Adds a record, unless the batch has one already and would pass `limit`. Gives its size.
    #[inline]
    pub(crate) fn push(&mut self, time: i64, row: &Row<'_>, limit: usize) -> Option<usize> {
        if self.count == 0 {
            (self.first_time, self.highest_time) = (time, time);
            self.records.reserve(self.last_bytes);
        }
        let (delay, step) = (time.wrapping_sub(self.first_time), self.count as i64);
        let (mut header_count, mut header_bytes) = (0, 0);
        for (name, value) in headers::iter(row.headers) {
            header_count += 1;
            header_bytes += cell_bytes(Some(name)) + cell_bytes(value);
        }
        let numbers = number_bytes(delay) + number_bytes(step) + number_bytes(header_count);
        let length = 1 + numbers + cell_bytes(row.key) + cell_bytes(row.value) + header_bytes;
        let (out, whole) = (&mut self.records, number_bytes(length as i64) + length);
        if self.count > 0 && HEADER_BYTES + out.len() + whole > limit {
            return None;
        }
        out.reserve(whole);
        // The zero is the record's attributes, of which Kafka has none.
        for number in [length as i64, 0, delay, step] {
            put_number(out, number);
        }
        put_cell(out, row.key);
        put_cell(out, row.value);
        put_number(out, header_count);
        for (name, value) in headers::iter(row.headers) {
            put_cell(out, Some(name));
            put_cell(out, value);
        }
        (self.count, self.highest_time) = (self.count + 1, self.highest_time.max(time));
        Some(whole)
    }

    /// Gives the batch, and is then empty. It is never larger for being compressed.
    pub(crate) fn seal(
        &mut self,
        producer_id: ProducerId,
        sequence: i32,
        wanted: Compression,
    ) -> Bytes {
        let last_bytes = self.records.len().min(1 << 20);
        let OpenBatch { records, count, first_time, highest_time, .. } =
            std::mem::replace(self, OpenBatch { last_bytes, ..OpenBatch::default() });
        let mut batch = Vec::with_capacity(HEADER_BYTES + records.len());
        batch.resize(HEADER_BYTES, 0);
        let is_packed = records.len() >= SMALL_BYTES
            && wanted.compress(&records, &mut batch).is_ok()
            && batch.len() <= HEADER_BYTES + records.len();
        if !is_packed {
            batch.truncate(HEADER_BYTES);
            batch.extend_from_slice(&records);
        }
        let compression = if is_packed { wanted } else { Compression::None };
        let header = Header {
            next_offset: count as i64,
            count,
            attributes: compression as i16
                | if producer_id.is_transactional { IS_TRANSACTIONAL } else { 0 },
            first_time,
            highest_time,
            producer: producer_id.id,
            epoch: producer_id.epoch,
            sequence,
            ..Header::default()
        };
        header.write(&mut batch);
        batch.into()
    }
}

#[inline(always)]
fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)).cast_unsigned()
}

#[inline(always)]
fn number_bytes(number: i64) -> usize {
    (zigzag(number) | 1).ilog2() as usize / 7 + 1
}

#[inline(always)]
fn cell_bytes(cell: Option<&[u8]>) -> usize {
    cell.map_or(1, |cell| number_bytes(cell.len() as i64) + cell.len())
}

#[inline(always)]
fn put_number(out: &mut Vec<u8>, number: i64) {
    let mut rest = zigzag(number);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

#[inline(always)]
fn put_cell(out: &mut Vec<u8>, cell: Option<&[u8]>) {
    put_number(out, cell.map_or(-1, |cell| cell.len() as i64));
    out.extend_from_slice(cell.unwrap_or_default());
}
