//! The fixed part of a batch.

use bytes::{Buf, BufMut};

use super::Damage;

pub(super) const HEADER_BYTES: usize = 61;
/// The offset and the length, which the length does not count.
const LEAD_BYTES: usize = 12;
const MAGIC_AT: usize = 16;
const MAGIC: u8 = 2;
/// The checksum ends here, and covers all that follows.
const CHECKED_FROM: usize = 21;

pub(super) const COMPRESSION: i16 = 7;
pub(super) const HAS_APPEND_TIME: i16 = 8;
pub(super) const IS_TRANSACTIONAL: i16 = 16;
pub(super) const IS_CONTROL: i16 = 32;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Header {
    /// Of the whole batch.
    pub(crate) bytes: usize,
    pub(crate) first_offset: i64,
    /// Compaction may have removed the last records, but never lowers this.
    pub(crate) next_offset: i64,
    pub(crate) leader_epoch: i32,
    pub(crate) producer: i64,
    pub(crate) count: usize,
    pub(super) checksum: u32,
    pub(super) attributes: i16,
    pub(super) first_time: i64,
    pub(crate) highest_time: i64,
    pub(super) epoch: i16,
    pub(super) sequence: i32,
}

impl Header {
    /// None if `stored` lacks some of its first batch, as the end of a fetch may.
    pub(crate) fn read(stored: &[u8]) -> Result<Option<Header>, Damage> {
        match stored.get(MAGIC_AT) {
            Some(0 | 1) => return Err(Damage::Ancient),
            Some(&MAGIC) | None => {}
            Some(_) => return Err(Damage::Malformed),
        }
        let Some(mut fields) = stored.get(..HEADER_BYTES) else { return Ok(None) };
        let unsigned = |number: i32| usize::try_from(number).map_err(|_| Damage::Malformed);
        let (first_offset, bytes) = (fields.get_i64(), LEAD_BYTES + unsigned(fields.get_i32())?);
        let (leader_epoch, _magic) = (fields.get_i32(), fields.get_u8());
        let (checksum, attributes) = (fields.get_u32(), fields.get_i16());
        let next_offset = first_offset.checked_add(i64::from(fields.get_i32()) + 1);
        let header = Header {
            bytes,
            first_offset,
            next_offset: next_offset
                .filter(|next| *next > first_offset)
                .ok_or(Damage::Malformed)?,
            leader_epoch,
            checksum,
            attributes,
            first_time: fields.get_i64(),
            highest_time: fields.get_i64(),
            producer: fields.get_i64(),
            epoch: fields.get_i16(),
            sequence: fields.get_i32(),
            count: unsigned(fields.get_i32())?,
        };
        if bytes < HEADER_BYTES {
            return Err(Damage::Malformed);
        }
        Ok((bytes <= stored.len()).then_some(header))
    }

    /// Fills in the room that was left at the start of `batch`.
    pub(super) fn write(&self, batch: &mut [u8]) {
        let length = (batch.len() - LEAD_BYTES) as i32;
        let mut fields = &mut batch[..HEADER_BYTES];
        fields.put_i64(self.first_offset);
        fields.put_i32(length);
        // The leader's epoch is for the broker to fill in.
        fields.put_i32(-1);
        fields.put_u8(MAGIC);
        fields.put_u32(0);
        fields.put_i16(self.attributes);
        fields.put_i32((self.next_offset - self.first_offset - 1) as i32);
        fields.put_i64(self.first_time);
        fields.put_i64(self.highest_time);
        fields.put_i64(self.producer);
        fields.put_i16(self.epoch);
        fields.put_i32(self.sequence);
        fields.put_i32(self.count as i32);
        let checksum = checksum_of(batch);
        batch[MAGIC_AT + 1..CHECKED_FROM].copy_from_slice(&checksum.to_be_bytes());
    }

    pub(crate) fn is_transactional(&self) -> bool {
        self.attributes & IS_TRANSACTIONAL != 0
    }

    /// It holds a marker, such as the end of a transaction, and no data.
    pub(crate) fn is_control(&self) -> bool {
        self.attributes & IS_CONTROL != 0
    }
}

pub(super) fn checksum_of(batch: &[u8]) -> u32 {
    crc32c::crc32c(&batch[CHECKED_FROM..])
}
