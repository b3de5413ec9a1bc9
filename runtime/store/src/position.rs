use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The point in the changelog that a store's contents reflect.
///
/// After an interrupted restore the contents may be ahead of it, so always replay from `offset`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    /// The next changelog offset to replay.
    pub offset: i64,
    pub checkpoint: Vec<u8>,
    /// When the commit or the restore ended. Writing it to disk later does not renew this: an
    /// owner that was frozen for a day has missed a day of deletes.
    pub saved_at: SystemTime,
}

/// A position as it is stored, with the number of entries at that point.
pub(crate) struct Mark {
    pub(crate) position: Position,
    pub(crate) entry_count: u64,
}

impl Mark {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let Position { offset, checkpoint, saved_at } = &self.position;
        let age = saved_at.duration_since(UNIX_EPOCH).unwrap_or_default();
        let nanos = u64::try_from(age.as_nanos()).unwrap_or_default();
        let numbers = [offset.to_be_bytes(), nanos.to_be_bytes(), self.entry_count.to_be_bytes()];
        [numbers.as_flattened(), checkpoint].concat()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Mark> {
        let (offset, rest) = bytes.split_first_chunk()?;
        let (nanos, rest) = rest.split_first_chunk()?;
        let (entry_count, checkpoint) = rest.split_first_chunk()?;
        let position = Position {
            offset: i64::from_be_bytes(*offset),
            checkpoint: checkpoint.to_vec(),
            saved_at: UNIX_EPOCH + Duration::from_nanos(u64::from_be_bytes(*nanos)),
        };
        Some(Mark { position, entry_count: u64::from_be_bytes(*entry_count) })
    }
}
