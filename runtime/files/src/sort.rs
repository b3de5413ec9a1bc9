//! A stable merge sort by time that spills to temporary files.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use brooklet_engine::batch::WindowStamp;
use brooklet_engine::record::Record;
use brooklet_engine::time::Time;

use crate::{Error, Item};

const RUN_BYTES: usize = 16 << 20;
/// Runs merged at once, which bounds open files and their buffers.
const FAN_IN: usize = 32;

type Entry = (Time, Item);

/// Reads all of `items`, and gives them in order of time; ties keep their order. Bad rows come first.
pub fn sort_by_time(
    items: impl Iterator<Item = Result<Item, Error>>,
    time_of: impl FnMut(&Record) -> Time,
) -> Result<Sorted, Error> {
    sort(items, time_of, RUN_BYTES)
}

fn sort(
    items: impl Iterator<Item = Result<Item, Error>>,
    mut time_of: impl FnMut(&Record) -> Time,
    run_bytes: usize,
) -> Result<Sorted, Error> {
    let mut spilled = Vec::new();
    let (mut held, mut held_bytes) = (Vec::new(), 0);
    for item in items {
        let item = item?;
        let (time, bytes) = match &item {
            Item::Record { record, .. } => (time_of(record), record.row().bytes()),
            Item::Bad { bytes, reason, .. } => (Time::NONE, bytes.len() + reason.len()),
        };
        held.push((time, item));
        held_bytes += bytes + size_of::<Entry>();
        if held_bytes >= run_bytes {
            held.sort_by_key(|entry| entry.0);
            spill(&mut spilled, held.drain(..)).map_err(Error::Sort)?;
            held_bytes = 0;
        }
    }
    held.sort_by_key(|entry| entry.0);
    let runs = spilled.into_iter().map(|(_, run)| run).chain([Run::Memory(held.into_iter())]);
    Sorted::merge(runs.collect()).map_err(Error::Sort)
}

/// Adds a run to `runs`, which are in input order, each with how often it has been merged.
fn spill(runs: &mut Vec<(u32, Run)>, entries: impl Iterator<Item = Entry>) -> io::Result<()> {
    runs.push((0, Run::write(entries.map(Ok))?));
    while let Some(first) = runs.len().checked_sub(FAN_IN)
        && runs[first].0 == runs[runs.len() - 1].0
    {
        let merges = runs[first].0 + 1;
        let mut merged = Sorted::merge(runs.drain(first..).map(|(_, run)| run).collect())?;
        runs.push((merges, Run::write(std::iter::from_fn(|| merged.pop().transpose()))?));
    }
    Ok(())
}

/// What [`sort_by_time`] gives. Its temporary files have no names, and vanish with it.
pub struct Sorted {
    /// Each run with its next item.
    runs: Vec<(Run, Option<Item>)>,
    /// The earlier run wins a tie, which keeps the sort stable.
    order: BinaryHeap<Reverse<(Time, usize)>>,
}

impl Sorted {
    fn merge(runs: Vec<Run>) -> io::Result<Sorted> {
        let runs = runs.into_iter().map(|run| (run, None)).collect();
        let mut sorted = Sorted { runs, order: BinaryHeap::new() };
        (0..sorted.runs.len()).try_for_each(|index| sorted.advance(index))?;
        Ok(sorted)
    }

    fn advance(&mut self, index: usize) -> io::Result<()> {
        let (run, head) = &mut self.runs[index];
        if let Some((time, item)) = run.read()? {
            *head = Some(item);
            self.order.push(Reverse((time, index)));
        }
        Ok(())
    }

    fn pop(&mut self) -> io::Result<Option<Entry>> {
        let Some(Reverse((time, index))) = self.order.pop() else { return Ok(None) };
        let item = self.runs[index].1.take();
        self.advance(index).inspect_err(|_| self.order.clear())?;
        Ok(item.map(|item| (time, item)))
    }
}

impl Iterator for Sorted {
    type Item = Result<Item, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.pop().transpose()?.map(|(_, item)| item).map_err(Error::Sort))
    }
}

enum Run {
    Memory(std::vec::IntoIter<Entry>),
    Disk(BufReader<File>),
}

// What kind of entry follows, on disk.
const BAD: i64 = 0;
const PLAIN: i64 = 1;
const OPEN_WINDOW: i64 = 2;
const FINAL_WINDOW: i64 = 3;
/// In place of a length.
const NULL: i64 = -1;

impl Run {
    fn write(entries: impl Iterator<Item = io::Result<Entry>>) -> io::Result<Run> {
        let mut out = BufWriter::with_capacity(64 << 10, tempfile::tempfile()?);
        for entry in entries {
            match entry? {
                (time, Item::Bad { line, bytes, reason }) => {
                    write_numbers(&mut out, &[time.0, line.cast_signed(), BAD])?;
                    write_bytes(&mut out, &[Some(&bytes), Some(reason.as_bytes())])?;
                }
                (time, Item::Record { line, record }) => {
                    write_numbers(&mut out, &[time.0, line.cast_signed()])?;
                    match record.window {
                        None => write_numbers(&mut out, &[PLAIN, record.time.0])?,
                        Some(WindowStamp { start, end, is_final }) => {
                            let kind = if is_final { FINAL_WINDOW } else { OPEN_WINDOW };
                            write_numbers(&mut out, &[kind, start.0, end.0, record.time.0])?;
                        }
                    }
                    let row = record.row();
                    write_bytes(&mut out, &[row.key, row.value, Some(row.headers)])?;
                }
            }
        }
        let mut file = out.into_inner()?;
        file.rewind()?;
        Ok(Run::Disk(BufReader::with_capacity(64 << 10, file)))
    }

    fn read(&mut self) -> io::Result<Option<Entry>> {
        let file = match self {
            Run::Memory(entries) => return Ok(entries.next()),
            Run::Disk(file) => file,
        };
        if file.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let (time, line) = (Time(read_number(file)?), read_number(file)?.cast_unsigned());
        let window = match read_number(file)? {
            BAD => {
                let bytes = read_bytes(file)?.unwrap_or_default();
                let reason = String::from_utf8_lossy(&read_bytes(file)?.unwrap_or_default()).into();
                return Ok(Some((time, Item::Bad { line, bytes, reason })));
            }
            PLAIN => None,
            kind => Some(WindowStamp {
                start: Time(read_number(file)?),
                end: Time(read_number(file)?),
                is_final: kind == FINAL_WINDOW,
            }),
        };
        let record = Record {
            window,
            time: Time(read_number(file)?),
            key: read_bytes(file)?,
            value: read_bytes(file)?,
            headers: read_bytes(file)?.unwrap_or_default(),
        };
        Ok(Some((time, Item::Record { line, record })))
    }
}

fn write_numbers(out: &mut impl Write, numbers: &[i64]) -> io::Result<()> {
    numbers.iter().try_for_each(|number| out.write_all(&number.to_le_bytes()))
}

fn write_bytes(out: &mut impl Write, cells: &[Option<&[u8]>]) -> io::Result<()> {
    cells.iter().try_for_each(|cell| {
        write_numbers(out, &[cell.map_or(NULL, |bytes| bytes.len() as i64)])?;
        out.write_all(cell.unwrap_or_default())
    })
}

fn read_number(file: &mut impl Read) -> io::Result<i64> {
    let mut bytes = [0; 8];
    file.read_exact(&mut bytes)?;
    Ok(i64::from_le_bytes(bytes))
}

fn read_bytes(file: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    let Ok(length) = usize::try_from(read_number(file)?) else { return Ok(None) };
    let mut bytes = vec![0; length];
    file.read_exact(&mut bytes)?;
    Ok(Some(bytes))
}

#[cfg(test)]
mod tests {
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
            headers: vec![7; line as usize % 4],
            time: Time((line * 7919 % 101) as i64 - 50),
            window: line.is_multiple_of(7).then_some(window),
        };
        Item::Record { line, record }
    }

    #[test]
    fn every_run_size_gives_what_a_stable_sort_in_memory_gives() {
        let mut expected: Vec<Item> = (1..=1500).map(item).collect();
        expected.sort_by_key(|item| match item {
            Item::Record { record, .. } => record.time,
            Item::Bad { .. } => Time::NONE,
        });
        for run_bytes in [1, 3000, usize::MAX] {
            let sorted =
                sort((1..=1500).map(item).map(Ok), |record| record.time, run_bytes).unwrap();
            assert!(sorted.runs.len() <= 2 * FAN_IN, "{} files are open", sorted.runs.len());
            assert_eq!(sorted.map(Result::unwrap).collect::<Vec<_>>(), expected);
        }
    }

    #[test]
    fn an_error_in_the_input_stops_the_sort() {
        let items = [Ok(item(1)), Err(Error::File { name: "a".into(), problem: "broke".into() })];
        let error = sort_by_time(items.into_iter(), |record| record.time).err().unwrap();
        assert_eq!(error.to_string(), "a: broke");
    }
}
