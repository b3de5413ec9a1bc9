//! What one fetch brought from one partition, and which of its records are committed.

use std::collections::BTreeSet;

use brooklet_record::batch::Batch;
use brooklet_record::time::Time;
use bytes::{Buf, Bytes};

use super::outcomes;
use crate::records::{Damage, Header, Records};

/// A run is closed once it holds this much.
const RUN_BYTES: usize = 4 << 20;

/// Batches that wait for the next fetch to tell how their transactions ended.
pub(super) struct Held {
    pub(super) stored: Vec<u8>,
    pub(super) from: i64,
}

pub(super) struct Chunk {
    /// The whole batches that have not been opened.
    stored: Bytes,
    /// How many records they hold, which tells how much room a run needs.
    unopened: usize,
    /// Every record below this has been given, or is not wanted.
    pub(super) next_offset: i64,
    /// Of the last batch that was opened.
    pub(super) leader_epoch: Option<i32>,
    /// Of its last batch.
    pub(super) last_epoch: Option<i32>,
    /// Compaction has removed records from among these.
    pub(super) has_holes: bool,
    /// The offset and the time of each transaction's end that has been passed, until they are taken.
    pub(super) markers: Vec<(i64, Time)>,
    /// Where the open batch ends, if one is open.
    open_until: Option<i64>,
    /// The first offset and the producer of each aborted transaction ahead, the nearest last.
    aborts_ahead: Vec<(i64, i64)>,
    /// The producers whose records are aborted until their next marker.
    aborting: BTreeSet<i64>,
    /// The byte and the offset of the first transaction that may have been aborted, and not listed.
    doubtful_from: Option<(usize, i64)>,
}

impl Chunk {
    /// Takes the sound batches at the start of `stored`. Gives the offset that follows them too.
    pub(super) fn new(
        mut stored: Bytes,
        from: i64,
        mut aborts_ahead: Vec<(i64, i64)>,
    ) -> Result<(Chunk, i64), Damage> {
        let (mut whole, mut end, mut unopened) = (0, from, 0);
        let (mut last_epoch, mut has_holes) = (None, false);
        loop {
            match Header::read(&stored[whole..]) {
                Ok(Some(header)) => {
                    let offsets = header.next_offset.saturating_sub(header.first_offset.min(end));
                    has_holes |= (header.count as i64) < offsets;
                    last_epoch = epoch_of(&header);
                    (whole, end) = (whole + header.bytes, end.max(header.next_offset));
                    unopened += header.count;
                }
                Err(damage) if end == from => return Err(damage),
                // The next fetch begins with what is left.
                Ok(None) | Err(_) => break,
            }
        }
        stored.truncate(whole);
        let doubtful_from = outcomes::find(&stored, &mut aborts_ahead);
        aborts_ahead.sort_unstable_by(|one, other| other.cmp(one));
        let chunk = Chunk {
            stored,
            unopened,
            next_offset: from,
            leader_epoch: None,
            last_epoch,
            has_holes,
            markers: Vec::new(),
            open_until: None,
            aborts_ahead,
            aborting: BTreeSet::new(),
            doubtful_from,
        };
        Ok((chunk, end))
    }

    /// Takes off all from the first doubtful transaction on, if `has_room`. Nothing may have been read.
    pub(super) fn hold_back(&mut self, has_room: impl FnOnce() -> bool) -> Option<Held> {
        let (byte, offset) = self.doubtful_from.filter(|_| has_room())?;
        // A copy, so that the rest of the response can be freed.
        Some(Held {
            stored: self.stored.split_off(byte).to_vec(),
            from: offset.max(self.next_offset),
        })
    }

    pub(super) fn stored_bytes(&self) -> usize {
        self.stored.len()
    }

    pub(super) fn is_finished(&self) -> bool {
        self.stored.is_empty() && !self.has_open_batch()
    }

    /// If so, `records` holds that batch, and must serve no other chunk yet.
    pub(super) fn has_open_batch(&self) -> bool {
        self.open_until.is_some()
    }

    /// Gives up to `most` committed records. A batch is split only if it is too large by itself.
    pub(super) fn read(&mut self, records: &mut Records, most: usize) -> Result<Batch, Damage> {
        let mut run = Batch::default();
        while run.len() < most && run.bytes() < RUN_BYTES {
            if !self.has_open_batch() {
                let Some(header) = Header::read(&self.stored)? else { break };
                if !run.is_empty() && run.len() + header.count > most {
                    break;
                }
                self.open(header, records)?;
            }
            if run.is_empty() && records.left() > 0 {
                let expected = most.min(records.left() + self.unopened);
                run = Batch::with_room(expected, records.bytes_left() / records.left());
            }
            self.read_open_batch(records, &mut run, most)?;
        }
        Ok(run)
    }

    /// Leaves nothing to read in `records` if the batch is a marker, or was aborted.
    fn open(&mut self, header: Header, records: &mut Records) -> Result<(), Damage> {
        let has_begun = |(first, _): &mut (i64, i64)| *first < header.next_offset;
        while let Some((_, producer)) = self.aborts_ahead.pop_if(has_begun) {
            self.aborting.insert(producer);
        }
        records.open(header, &self.stored)?;
        if header.is_control() {
            self.markers.push((header.first_offset, Time(header.highest_time)));
            if outcomes::is_abort(records)? {
                self.aborting.remove(&header.producer);
            }
            records.close();
        } else if header.is_transactional() && self.aborting.contains(&header.producer) {
            records.close();
        }
        self.stored.advance(header.bytes);
        self.unopened -= header.count;
        (self.open_until, self.leader_epoch) = (Some(header.next_offset), epoch_of(&header));
        Ok(())
    }

    fn read_open_batch(
        &mut self,
        records: &mut Records,
        run: &mut Batch,
        most: usize,
    ) -> Result<(), Damage> {
        let full_at = records.bytes_left().saturating_sub(RUN_BYTES - run.bytes());
        while records.left() > 0 {
            if run.len() >= most || records.bytes_left() < full_at {
                return Ok(());
            }
            let (offset, row) = records.next()?;
            if offset >= self.next_offset {
                self.next_offset = offset + 1;
                run.push(row);
            }
        }
        self.next_offset = self.open_until.take().unwrap_or(0).max(self.next_offset);
        Ok(())
    }
}

fn epoch_of(header: &Header) -> Option<i32> {
    Some(header.leader_epoch).filter(|epoch| *epoch >= 0)
}

/// The committed records from `from` on in a fetch's bytes, for tests and the fuzzer. `aborts` has
/// the first offset and the producer of each aborted transaction.
pub fn read_stored(
    stored: &[u8],
    from: i64,
    aborts: &[(i64, i64)],
    most: usize,
) -> Result<Vec<Batch>, String> {
    let read = || {
        let (mut chunk, end) = Chunk::new(Bytes::copy_from_slice(stored), from, aborts.into())?;
        let (mut records, mut runs) = (Records::default(), Vec::new());
        while !chunk.is_finished() {
            runs.push(chunk.read(&mut records, most)?);
        }
        assert_eq!(chunk.next_offset, end, "the next fetch begins where this one's records end");
        Ok(runs)
    };
    read().map_err(|damage: Damage| damage.to_string())
}
