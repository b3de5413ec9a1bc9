//! Records in columns, so that nothing on the hot path allocates for one record.

pub mod codec;
mod column;
pub mod event_time;
pub mod headers;
pub mod sink_partition;
mod window;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;

pub use column::Column;
pub use window::WindowStamp;

use crate::time::Time;

/// A topic's number within one task. Files count as topics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopicId(pub u32);

/// The names behind a task's [`TopicId`]s.
#[derive(Debug, Default)]
pub struct Topics {
    names: Vec<Arc<str>>,
    ids: BTreeMap<Arc<str>, TopicId>,
}

impl Topics {
    pub fn find(&self, name: &str) -> Option<TopicId> {
        self.ids.get(name).copied()
    }

    pub fn id(&mut self, name: &str) -> TopicId {
        if let Some(id) = self.find(name) {
            return id;
        }
        let id = TopicId(self.names.len() as u32);
        let name = Arc::<str>::from(name);
        self.names.push(name.clone());
        self.ids.insert(name, id);
        id
    }

    pub fn name(&self, id: TopicId) -> &Arc<str> {
        &self.names[id.0 as usize]
    }
}

/// Where a record was first read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The source's position in the pipeline file.
    pub source: u16,
    pub topic: TopicId,
    pub partition: u32,
    pub offset: i64,
    /// Its Kafka timestamp, or when it was read if that is earlier. It moves no clock beyond this.
    /// It may be [`Time::NONE`] where it is not before the record's own time.
    pub written_at: Time,
    /// Tells the rows of a database apart where a table has another key than theirs.
    pub row_id: Option<NonZeroU32>,
    /// It was a dead letter, and is on its way back in.
    pub is_redriven: bool,
}

impl Origin {
    pub fn at(source: u16, topic: TopicId, partition: u32, offset: i64) -> Origin {
        let (written_at, row_id, is_redriven) = (Time::NONE, None, false);
        Origin { source, topic, partition, offset, written_at, row_id, is_redriven }
    }
}

/// The fixed-size facts about a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub time: Time,
    /// What its time has beyond the millisecond, which orders a table's rows.
    pub nanos: u32,
    /// Its partition's clock once it was read, which decides whether it is late.
    pub clock: Time,
    /// The watermark just before it arrived. Carrying it with each record is what makes results
    /// independent of how records were batched.
    pub watermark: Time,
    /// Absent from results, which have many.
    pub origin: Option<Origin>,
    pub window: Option<WindowStamp>,
    /// Its window is a session, which a windowed key spells differently.
    pub is_session: bool,
    /// The row of the task's current input that caused it. Branches are merged again by this.
    pub order: u32,
    /// Which of a step's inputs it arrives on.
    pub side: u16,
    /// Which of a function's outputs it leaves by.
    pub output: u16,
    /// It withdraws a table's old row from an aggregate.
    pub retracted: bool,
    /// It was redriven after a later record of its key, so a table must not take it.
    pub is_superseded: bool,
}

impl Stamp {
    /// A record as it is read, with its timestamp or [`Time::NONE`]. The task that receives it
    /// fills in the rest of its origin.
    #[inline]
    pub fn read(timestamp: Time, offset: i64) -> Stamp {
        let origin = Origin { written_at: timestamp, ..Origin::at(0, TopicId(0), 0, offset) };
        Stamp { time: timestamp, origin: Some(origin), ..Stamp::default() }
    }

    /// The furthest that it may move a clock: a record that is dated ahead proves no more than that
    /// the time at which it was written has come.
    #[inline]
    pub fn proven_time(&self) -> Time {
        let written_at = self.origin.map(|origin| origin.written_at);
        written_at.filter(|time| *time != Time::NONE).map_or(self.time, |time| time.min(self.time))
    }

    /// A record that `watermark` released. Its own time is its clock, so it is not late downstream.
    pub fn released(time: Time, watermark: Time) -> Stamp {
        Stamp { time, clock: time, watermark: time.min(watermark), ..Stamp::default() }
    }
}

/// One record of a [`Batch`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Row<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// The right side's value, on the way from a join to its function.
    pub partner: Option<&'a [u8]>,
    /// Packed as [`headers`] describes.
    pub headers: &'a [u8],
    pub stamp: Stamp,
}

impl Row<'_> {
    #[inline]
    pub fn bytes(&self) -> usize {
        let cells = [self.key, self.value, self.partner];
        cells.iter().flatten().map(|cell| cell.len()).sum::<usize>() + self.headers.len()
    }

    /// Tells it again by its key and value, within one process.
    pub fn fingerprint(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one((self.key, self.value))
    }
}

/// Records, one column a field. All columns have the same length.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    pub keys: Column,
    pub values: Column,
    pub partners: Column,
    pub headers: Column,
    pub stamps: Vec<Stamp>,
}

impl Batch {
    /// An empty batch with room for `rows` records whose values have about `value_bytes` each.
    pub fn with_room(rows: usize, value_bytes: usize) -> Batch {
        Batch {
            keys: Column::with_room(rows, rows * 16),
            values: Column::with_room(rows, (rows * (value_bytes + 8)).min(4 << 20)),
            partners: Column::with_room(rows, 0),
            headers: Column::with_room(rows, 0),
            stamps: Vec::with_capacity(rows),
        }
    }

    /// An empty batch with room for as much as `other` holds.
    pub fn sized_like(other: &Batch) -> Batch {
        Batch::with_room(other.len(), other.values.data().len() / other.len().max(1))
    }

    pub fn len(&self) -> usize {
        self.stamps.len()
    }

    pub fn is_empty(&self) -> bool {
        self.stamps.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes_before(self.len())
    }

    pub fn bytes_before(&self, row: usize) -> usize {
        let columns = [&self.keys, &self.values, &self.partners, &self.headers];
        columns.iter().map(|column| column.start(row)).sum()
    }

    pub fn keys(&self) -> &Column {
        &self.keys
    }

    pub fn values(&self) -> &Column {
        &self.values
    }

    pub fn partners(&self) -> &Column {
        &self.partners
    }

    pub fn headers(&self) -> &Column {
        &self.headers
    }

    pub fn stamps(&self) -> &[Stamp] {
        &self.stamps
    }

    #[inline(always)]
    pub fn push(&mut self, row: Row<'_>) {
        self.keys.push(row.key);
        self.values.push(row.value);
        self.partners.push(row.partner);
        self.headers.push(Some(row.headers));
        self.stamps.push(row.stamp);
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> Row<'_> {
        Row {
            key: self.keys.get(index),
            value: self.values.get(index),
            partner: self.partners.get(index),
            headers: self.headers.get(index).unwrap_or_default(),
            stamp: self.stamps[index],
        }
    }

    #[inline(always)]
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.len()).map(
            #[inline(always)]
            |index| self.row(index),
        )
    }

    /// A copy of some records.
    pub fn select(&self, rows: &[u32]) -> Batch {
        Batch {
            keys: self.keys.select(rows),
            values: self.values.select(rows),
            partners: self.partners.select(rows),
            headers: self.headers.select(rows),
            stamps: rows.iter().map(|row| self.stamps[*row as usize]).collect(),
        }
    }

    /// Moves `other`'s records to the end of this batch, without copying if it is empty.
    pub fn append(&mut self, other: Batch) {
        if self.is_empty() {
            *self = other;
        } else {
            self.extend(&other, 0..other.len());
        }
    }

    /// Copies some of `other`'s records to the end of this batch.
    pub fn extend(&mut self, other: &Batch, rows: Range<usize>) {
        self.keys.extend(&other.keys, rows.clone());
        self.values.extend(&other.values, rows.clone());
        self.partners.extend(&other.partners, rows.clone());
        self.headers.extend(&other.headers, rows.clone());
        self.stamps.extend_from_slice(&other.stamps[rows]);
    }
}

impl<'a> FromIterator<Row<'a>> for Batch {
    fn from_iter<I: IntoIterator<Item = Row<'a>>>(rows: I) -> Batch {
        let mut batch = Batch::default();
        rows.into_iter().for_each(|row| batch.push(row));
        batch
    }
}
