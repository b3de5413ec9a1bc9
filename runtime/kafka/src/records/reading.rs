//! The records of one batch, one after another.

use brooklet_record::batch::{Row, Stamp, headers};
use brooklet_record::time::Time;

use super::header::{COMPRESSION, HAS_APPEND_TIME, HEADER_BYTES, checksum_of};
use super::{Compression, Damage, Header};

/// The most that a batch may hold once it is decompressed.
const LARGEST_BATCH_BYTES: usize = 128 << 20;
/// More room than this is given back after use.
const KEPT_BYTES: usize = 2 << 20;

/// Its buffers serve one batch after another.
#[derive(Default)]
pub(crate) struct Records {
    header: Header,
    plain: Vec<u8>,
    at: usize,
    left: usize,
    /// That the next record may have.
    lowest_offset: i64,
    packed_headers: Vec<u8>,
    /// The embedded broker leaves a marker's checksum at zero.
    takes_unsealed_markers: bool,
}

impl Records {
    pub(crate) fn new(takes_unsealed_markers: bool) -> Records {
        Records { takes_unsealed_markers, ..Records::default() }
    }

    /// Begins on the batch at the start of `stored`, which `header` was read from.
    pub(crate) fn open(&mut self, header: Header, stored: &[u8]) -> Result<(), Damage> {
        self.close();
        let batch = &stored[..header.bytes];
        let is_unsealed =
            self.takes_unsealed_markers && header.is_control() && header.checksum == 0;
        if !is_unsealed && checksum_of(batch) != header.checksum {
            return Err(Damage::Checksum);
        }
        let compression = Compression::ALL.get((header.attributes & COMPRESSION) as usize);
        let compression = compression.ok_or(Damage::Malformed)?;
        // Compaction leaves the header of a batch that it has emptied.
        if header.count > 0 {
            compression.expand(&batch[HEADER_BYTES..], &mut self.plain, LARGEST_BATCH_BYTES)?;
        }
        (self.header, self.left, self.lowest_offset) = (header, header.count, header.first_offset);
        Ok(())
    }

    pub(crate) fn close(&mut self) {
        self.plain.clear();
        self.plain.shrink_to(KEPT_BYTES);
        (self.at, self.left) = (0, 0);
    }

    pub(crate) fn left(&self) -> usize {
        self.left
    }

    pub(crate) fn bytes_left(&self) -> usize {
        self.plain.len() - self.at
    }

    /// The next record and its offset. There must be one left.
    #[inline(always)]
    pub(crate) fn next(&mut self) -> Result<(i64, Row<'_>), Damage> {
        let mut rest = Cursor(&self.plain[self.at..]);
        let mut record = Cursor(rest.cell()?.ok_or(Damage::Malformed)?);
        (self.at, self.left) = (self.plain.len() - rest.0.len(), self.left - 1);
        let header = &self.header;
        let _attributes = record.0.split_off_first();
        let (delay, step) = (record.number()?, record.number()?);
        let offset = header.first_offset.wrapping_add(step);
        let is_overfull = self.left == 0 && !rest.0.is_empty();
        if is_overfull || !(self.lowest_offset..header.next_offset).contains(&offset) {
            return Err(Damage::Malformed);
        }
        self.lowest_offset = offset + 1;
        let time = match header.attributes & HAS_APPEND_TIME {
            0 => header.first_time.wrapping_add(delay),
            _ => header.highest_time,
        };
        let (key, value) = (record.cell()?, record.cell()?);
        self.packed_headers.clear();
        for _ in 0..record.number()? {
            let name = record.cell()?.ok_or(Damage::Malformed)?;
            headers::push(&mut self.packed_headers, name, record.cell()?);
        }
        let stamp = Stamp::read(if time == -1 { Time::NONE } else { Time(time) }, offset);
        Ok((offset, Row { key, value, partner: None, headers: &self.packed_headers, stamp }))
    }
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    /// A zigzag varint.
    #[inline(always)]
    fn number(&mut self) -> Result<i64, Damage> {
        let (zigzag, rest) = match self.0 {
            [low @ ..0x80, rest @ ..] => (u64::from(*low), rest),
            [low, high @ ..0x80, rest @ ..] => {
                (u64::from(low & 0x7f) | u64::from(*high) << 7, rest)
            }
            longer => long_number(longer).ok_or(Damage::Malformed)?,
        };
        self.0 = rest;
        Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    /// Bytes after their length, which is negative for a null.
    #[inline(always)]
    fn cell(&mut self) -> Result<Option<&'a [u8]>, Damage> {
        match usize::try_from(self.number()?) {
            Ok(length) => self.0.split_off(..length).map(Some).ok_or(Damage::Malformed),
            Err(_) => Ok(None),
        }
    }
}

fn long_number(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (digits, rest) = bytes.split_at(bytes.iter().take(10).position(|byte| *byte < 0x80)? + 1);
    Some((digits.iter().rev().fold(0, |high, digit| high << 7 | u64::from(digit & 0x7f)), rest))
}
