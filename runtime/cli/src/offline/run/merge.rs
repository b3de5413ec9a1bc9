//! Feeds several files to the engine, earliest record first.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use brooklet_engine::local::{Feed, Local};
use brooklet_files::Item;
use brooklet_record::Record;
use brooklet_record::time::Time;

use super::ahead::{Ending, ReadAhead};
use super::results::Results;

/// A pipe that gives less than a batch in this time has stalled, and its results are shown.
const STALL: Duration = Duration::from_millis(250);

/// One file, which is one partition of a source.
pub(super) struct Input {
    name: String,
    pub(super) source: usize,
    partition: u32,
    feed: Feed,
    ahead: ReadAhead,
    /// A pipe or a terminal: its records arrive as the wall clock moves.
    is_live: bool,
    /// The records being fed, each with its line, and how many of them have been.
    records: Vec<(i64, Record)>,
    fed: usize,
    /// The records' times, where other inputs compete with this one.
    times: Vec<Time>,
    /// The highest of them so far.
    latest: Time,
    /// The rest of the batch, from its next unreadable row.
    waiting: VecDeque<Item>,
    has_stalled: bool,
    ending: Option<Ending>,
}

/// Reads `inputs` to their ends.
pub(super) fn feed(mut inputs: Vec<Input>, local: &mut Local, results: &mut Results) -> Result<()> {
    loop {
        let is_merged = inputs.len() > 1;
        let mut index = 0;
        while let Some(input) = inputs.get_mut(index) {
            if input.refill(is_merged, local, results)? {
                index += 1;
            } else {
                let feed = inputs.remove(index).feed;
                results.collect(|emit| local.end_partition(feed, emit))?;
            }
        }
        // Of records with one time, those of the earlier file go first.
        let heads = || inputs.iter().enumerate().map(|(index, input)| (input.next_time(), index));
        let Some((_, first)) = heads().min() else { return Ok(()) };
        let rival = heads().filter(|(_, index)| *index != first).min();
        let input = &mut inputs[first];
        let count = match rival {
            Some(rival) => {
                input.times[input.fed..].iter().take_while(|time| (**time, first) < rival).count()
            }
            None => input.records.len() - input.fed,
        };
        let records = &input.records[input.fed..][..count];
        results.summary.read += count as u64;
        results.collect(|emit| local.feed(input.feed, records, emit))?;
        input.fed += count;
    }
}

impl Input {
    pub(super) fn new(
        name: &str,
        source: usize,
        partition: u32,
        feed: Feed,
        ahead: ReadAhead,
        is_live: bool,
    ) -> Input {
        Input {
            name: name.into(),
            source,
            partition,
            feed,
            ahead,
            is_live,
            records: Vec::new(),
            fed: 0,
            times: Vec::new(),
            latest: Time::NONE,
            waiting: VecDeque::new(),
            has_stalled: false,
            ending: None,
        }
    }

    fn next_time(&self) -> Time {
        self.times.get(self.fed).copied().unwrap_or(Time::NONE)
    }

    /// Waits until there is a record to feed. False at the end of the file.
    fn refill(
        &mut self,
        is_merged: bool,
        local: &mut Local,
        results: &mut Results,
    ) -> Result<bool> {
        if self.fed < self.records.len() {
            return Ok(true);
        }
        self.records.clear();
        self.fed = 0;
        loop {
            match self.waiting.pop_front() {
                Some(Item::Record { line, record }) => self.records.push((line as i64, record)),
                Some(bad) if !self.records.is_empty() => {
                    self.waiting.push_front(bad);
                    break;
                }
                Some(Item::Bad { line, bytes, reason }) => {
                    let at = (self.name.as_str(), self.partition, line);
                    results.unreadable(self.source, at, bytes, reason)?;
                }
                None if !self.records.is_empty() => break,
                None => match self.ending.take() {
                    Some(Ending { notes, error }) => {
                        results.notes(&self.name, &notes);
                        return error.map_or(Ok(false), Err);
                    }
                    None => self.take_batch(local, results)?,
                },
            }
        }
        self.times = if is_merged {
            local.times_of(self.source, &self.records, &mut self.latest)
        } else {
            Vec::new()
        };
        Ok(true)
    }

    fn take_batch(&mut self, local: &mut Local, results: &mut Results) -> Result<()> {
        // A file is never committed midway, so that it gives each running total once.
        if self.has_stalled {
            results.collect(|emit| local.commit(emit))?;
            results.flush()?;
        }
        let batch = self.ahead.take(self.is_live.then_some(STALL));
        if self.is_live {
            results.collect(|emit| local.set_time(now(), emit))?;
        }
        self.has_stalled = batch.has_stalled();
        (self.waiting, self.ending) = (batch.items.into(), batch.ending);
        Ok(())
    }
}

pub(super) fn now() -> Time {
    Time(jiff::Timestamp::now().as_millisecond())
}
