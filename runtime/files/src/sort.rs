//! Sorting a file that may be larger than memory.

use std::io;

use brooklet_record::Record;
use brooklet_record::time::Time;
use ext_sort::{ChunkBuffer, ChunkBufferBuilder, ExternalSorter, ExternalSorterBuilder, SortError};

use crate::{Error, Item};

/// What is sorted in memory, and then written to a temporary file of its own.
const RUN_BYTES: usize = 16 << 20;

/// An item with its time and its position in the input.
type Entry = ((Time, u64), Item);

/// Reads all of `items`, and gives them in order of time; ties keep their order. Bad rows come first.
pub fn sort_by_time(
    items: impl Iterator<Item = Result<Item, Error>>,
    mut time_of: impl FnMut(&Record) -> Time,
) -> Result<Box<dyn Iterator<Item = Result<Item, Error>> + Send>, Error> {
    let entries = (0..).zip(items).map(|(position, item)| {
        item.map(|item| match &item {
            Item::Record { record, .. } => ((time_of(record), position), item),
            Item::Bad { .. } => ((Time::NONE, position), item),
        })
    });
    let failed = |error| match error {
        SortError::InputError(error) => error,
        other => Error::Sort(io::Error::other(other.to_string())),
    };
    let sorter: ExternalSorter<Entry, Error, Run> =
        ExternalSorterBuilder::new().with_threads_number(1).build().map_err(failed)?;
    let by_time: fn(&Entry, &Entry) -> _ = |one, other| one.0.cmp(&other.0);
    let sorted = sorter.sort_by(entries, by_time).map_err(failed)?;
    Ok(Box::new(sorted.map(|entry| Ok(entry.map_err(|it| Error::Sort(io::Error::other(it)))?.1))))
}

/// The library's own buffer counts items, whose size here has hardly a bound.
#[derive(Default)]
struct Run {
    entries: Vec<Entry>,
    bytes: usize,
}

impl ChunkBufferBuilder<Entry> for Run {
    type Buffer = Run;

    fn build(&self) -> Run {
        Run::default()
    }
}

impl ChunkBuffer<Entry> for Run {
    fn push(&mut self, entry: Entry) {
        self.bytes += size_of::<Entry>()
            + match &entry.1 {
                Item::Record { record, .. } => record.row().bytes(),
                Item::Bad { bytes, reason, .. } => bytes.len() + reason.len(),
            };
        self.entries.push(entry);
    }

    fn len(&self) -> usize {
        self.entries.len()
    }

    fn is_full(&self) -> bool {
        self.bytes >= RUN_BYTES
    }
}

impl IntoIterator for Run {
    type Item = Entry;
    type IntoIter = std::vec::IntoIter<Entry>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter()
    }
}

impl rayon::slice::ParallelSliceMut<Entry> for Run {
    fn as_parallel_slice_mut(&mut self) -> &mut [Entry] {
        &mut self.entries
    }
}

#[cfg(test)]
mod tests {
    use brooklet_record::batch::WindowStamp;

    use super::*;

    fn item(line: u64) -> Item {
        if line.is_multiple_of(97) {
            return Item::Bad { line, bytes: vec![0xFF], reason: format!("reason {line}") };
        }
        let window =
            WindowStamp { start: Time(-5), end: Time(5), is_final: line.is_multiple_of(2) };
        let record = Record {
            key: [None, Some(vec![]), Some(vec![1])][line as usize % 3].clone(),
            value: (!line.is_multiple_of(5)).then(|| line.to_string().into()),
            headers: vec![7; line as usize % 4 * 16_000],
            time: Time((line * 7919 % 101) as i64 - 50),
            window: line.is_multiple_of(7).then_some(window),
        };
        Item::Record { line, record }
    }

    #[test]
    fn several_runs_give_what_a_stable_sort_in_memory_gives() {
        let mut expected: Vec<Item> = (1..=1500).map(item).collect();
        expected.sort_by_key(|item| match item {
            Item::Record { record, .. } => record.time,
            Item::Bad { .. } => Time::NONE,
        });
        let sorted = sort_by_time((1..=1500).map(item).map(Ok), |record| record.time).unwrap();
        assert!(sorted.map(Result::unwrap).eq(expected));
    }

    #[test]
    fn an_error_in_the_input_stops_the_sort() {
        let items = [Ok(item(1)), Err(Error::File { name: "a".into(), problem: "broke".into() })];
        let error = sort_by_time(items.into_iter(), |record| record.time).err().unwrap();
        assert_eq!(error.to_string(), "a: broke");
    }
}
