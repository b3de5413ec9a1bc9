//! The newest records of a topic a page at a time.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use brooklet_record::Record;

use super::StoredRecord;
use super::backwards::{Backwards, weight};
use crate::{Cluster, Partition, Result};

/// After this, no further stretch is begun.
const SEARCH_TIME: Duration = Duration::from_secs(5);
/// A stretch is read forwards to its end, so the first is short in case its records are huge.
const FIRST_STRETCH: usize = 128;

/// By partition, the offset below which a page lies. One that is absent is read from its end.
type Before = BTreeMap<u32, i64>;

/// The end of one partition.
#[derive(Default)]
pub struct LastRecords {
    pub records: VecDeque<(i64, Record)>,
    bytes: usize,
    /// The offset below which there may be more.
    pub more_before: Option<i64>,
}

impl Cluster {
    /// Up to `count` committed records and about `bytes`, newest first; and the next page, if any.
    pub fn page(
        &self,
        topic: &str,
        before: &Before,
        count: usize,
        bytes: usize,
    ) -> Result<(Vec<StoredRecord>, Option<Before>)> {
        let before = before.iter().map(|(number, end)| ((topic.into(), *number), *end)).collect();
        let wanted = self.partitions(topic)?.into_iter().map(|it| (it, count)).collect();
        let mut ends = self.last_records(&wanted, &before, bytes)?;
        let mut page = Vec::new();
        while page.len() < count {
            let newest = (ends.iter_mut())
                .filter_map(|((_, number), end)| Some((end.records.back()?.1.time, *number, end)))
                .max_by_key(|(time, number, _)| (*time, *number));
            let Some((_, partition, end)) = newest else { break };
            let stored =
                |(offset, record)| StoredRecord { topic: topic.into(), partition, offset, record };
            page.extend(end.records.pop_back().map(stored));
        }
        let rest = |end: &LastRecords| {
            end.records.back().map(|(offset, _)| offset + 1).or(end.more_before)
        };
        let next =
            ends.iter().map(|((_, number), end)| (*number, rest(end).unwrap_or(0))).collect();
        Ok((page, ends.values().any(|end| rest(end).is_some()).then_some(next)))
    }

    /// None if no committed record has that offset.
    pub fn record_at(
        &self,
        topic: &str,
        partition: u32,
        offset: i64,
    ) -> Result<Option<StoredRecord>> {
        let end_of = |(_, number): Partition| {
            (number, if number == partition { offset.saturating_add(1) } else { 0 })
        };
        let before = self.partitions(topic)?.into_iter().map(end_of).collect();
        Ok(self.page(topic, &before, 1, 0)?.0.pop().filter(|stored| stored.offset == offset))
    }

    /// The last records of each partition, as many as are `wanted` of it and fit its share of `bytes`.
    pub fn last_records(
        &self,
        wanted: &BTreeMap<Partition, usize>,
        before: &BTreeMap<Partition, i64>,
        bytes: usize,
    ) -> Result<BTreeMap<Partition, LastRecords>> {
        let partitions: Vec<_> = wanted.keys().cloned().collect();
        // A transaction's marker takes an offset too, at worst one for each record.
        let most =
            wanted.values().max().map_or(0, |count| count.saturating_mul(2).saturating_add(2));
        let mut backwards = Backwards::new(self, &partitions, before, most.min(FIRST_STRETCH))?;
        let share = bytes / backwards.unread().count().max(1);
        let mut ends: BTreeMap<_, _> =
            partitions.into_iter().map(|it| (it, LastRecords::default())).collect();
        let mut began = None;
        while !backwards.is_finished() && began.is_none_or(|at: Instant| at.elapsed() < SEARCH_TIME)
        {
            for (partition, stretch) in backwards.next_stretches(bytes)? {
                let end = ends.entry(partition.clone()).or_default();
                for (offset, record) in stretch.into_iter().rev() {
                    let fits = end.records.is_empty() || end.bytes + weight(&record) <= share;
                    if !fits || end.records.len() == wanted[&partition] {
                        end.more_before = Some(offset + 1);
                        backwards.leave(&partition);
                        break;
                    }
                    end.bytes += weight(&record);
                    end.records.push_front((offset, record));
                }
            }
            began.get_or_insert_with(Instant::now);
        }
        for (partition, before) in backwards.unread() {
            ends.entry(partition.clone()).or_default().more_before = Some(before);
        }
        Ok(ends)
    }
}
