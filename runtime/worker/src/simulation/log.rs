//! Partitions and transactions, as a broker keeps them.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_kafka::{Fetched, Partition};
use brooklet_record::Record;
use brooklet_record::batch::{Batch, Row, Stamp};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Open,
    Committed,
    Aborted,
}

struct Entry {
    transaction: Option<usize>,
    /// None for a marker, or once it has been compacted away.
    record: Option<Record>,
    is_compacted: bool,
}

#[derive(Default)]
pub(super) struct Log {
    partitions: BTreeMap<Partition, Vec<Entry>>,
    fates: Vec<Fate>,
    /// By transaction: its first offset in each partition.
    open: BTreeMap<usize, BTreeMap<Partition, i64>>,
}

impl Log {
    pub(super) fn begin(&mut self) -> usize {
        self.fates.push(Fate::Open);
        self.open.insert(self.fates.len() - 1, BTreeMap::new());
        self.fates.len() - 1
    }

    pub(super) fn fate(&self, transaction: usize) -> Fate {
        self.fates[transaction]
    }

    /// Does nothing to a transaction that has ended.
    pub(super) fn finish(&mut self, transaction: usize, fate: Fate) {
        if let Some(firsts) = self.open.remove(&transaction) {
            self.fates[transaction] = fate;
            for partition in firsts.into_keys() {
                let marker = Entry { transaction: None, record: None, is_compacted: false };
                self.partitions.entry(partition).or_default().push(marker);
            }
        }
    }

    pub(super) fn append(
        &mut self,
        partition: Partition,
        transaction: Option<usize>,
        record: Record,
    ) {
        let end = self.end(&partition);
        if let Some(firsts) = transaction.and_then(|it| self.open.get_mut(&it)) {
            firsts.entry(partition.clone()).or_insert(end);
        }
        let entry = Entry { transaction, record: Some(record), is_compacted: false };
        self.partitions.entry(partition).or_default().push(entry);
    }

    /// Where the records of an open transaction end.
    pub(super) fn written_to(&self, transaction: usize) -> BTreeMap<Partition, i64> {
        let end = |partition: &Partition| {
            let last =
                self.entries(partition).iter().rposition(|it| it.transaction == Some(transaction));
            (partition.clone(), last.unwrap() as i64 + 1)
        };
        self.open[&transaction].keys().map(end).collect()
    }

    fn entries(&self, partition: &Partition) -> &[Entry] {
        self.partitions.get(partition).map_or(&[], Vec::as_slice)
    }

    fn fate_of(&self, entry: &Entry) -> Fate {
        entry.transaction.map_or(Fate::Committed, |transaction| self.fate(transaction))
    }

    pub(super) fn end(&self, partition: &Partition) -> i64 {
        self.entries(partition).len() as i64
    }

    /// Where the first open transaction begins. A committed read goes no further.
    pub(super) fn stable_end(&self, partition: &Partition) -> i64 {
        let firsts = self.open.values().filter_map(|firsts| firsts.get(partition));
        firsts.copied().min().unwrap_or_else(|| self.end(partition))
    }

    fn visible(&self, partition: &Partition, offset: i64) -> Option<&Record> {
        let entry = &self.entries(partition)[offset as usize];
        entry.record.as_ref().filter(|_| self.fate_of(entry) == Fate::Committed)
    }

    /// The committed records among the next `offsets` from `start`.
    pub(super) fn fetch(&self, partition: &Partition, start: i64, offsets: i64) -> Fetched {
        let stable = self.stable_end(partition);
        let next_offset = (start + offsets).min(stable).max(start);
        let row = |offset| {
            let record = self.visible(partition, offset)?;
            Some(Row { stamp: Stamp::read(record.time, offset), ..record.row() })
        };
        Fetched {
            topic: partition.0.clone(),
            partition: partition.1,
            batch: (start..next_offset).filter_map(row).collect::<Batch>(),
            next: next_offset.into(),
            has_holes: (start..next_offset)
                .any(|at| self.entries(partition)[at as usize].is_compacted),
            reaches_end: next_offset >= stable,
            high_watermark: self.end(partition),
            markers: Vec::new(),
        }
    }

    pub(super) fn committed(&self, partition: &Partition) -> impl Iterator<Item = &Record> {
        (0..self.stable_end(partition)).filter_map(move |offset| self.visible(partition, offset))
    }

    /// Shows `look` all that is committed, even behind a transaction that a lost node left open.
    pub(super) fn past_open_transactions<T>(&mut self, look: impl FnOnce(&Log) -> T) -> T {
        let open = std::mem::take(&mut self.open);
        let seen = look(self);
        self.open = open;
        seen
    }

    /// Where it ended after some earlier transaction, as a leader that has been replaced would say.
    pub(super) fn earlier_end(&self, partition: &Partition, random: &mut fastrand::Rng) -> i64 {
        let is_marker = |(entry, _): &(&Entry, i64)| entry.record.is_none() && !entry.is_compacted;
        let ends = self.entries(partition).iter().zip(1..).filter(is_marker).map(|(_, end)| end);
        random.choice(Vec::from_iter(ends)).unwrap_or(self.end(partition))
    }

    /// Keeps only the last committed record of each key.
    pub(super) fn compact(&mut self, partition: &Partition) {
        let mut seen = BTreeSet::new();
        let is_replaced = |offset: &i64| {
            self.visible(partition, *offset).is_some_and(|record| !seen.insert(record.key.clone()))
        };
        let replaced: Vec<_> = (0..self.stable_end(partition)).rev().filter(is_replaced).collect();
        for offset in replaced {
            let entry = &mut self.partitions.get_mut(partition).unwrap()[offset as usize];
            (entry.record, entry.is_compacted) = (None, true);
        }
    }
}
