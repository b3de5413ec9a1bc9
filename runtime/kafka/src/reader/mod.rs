//! Reads committed records by the thousand, straight into columns.
//!
//! A thread for each broker fetches ahead by one response. The caller's own thread decompresses and
//! decodes, so records wait in their small form, and are in its cache when it works on them. A crew
//! decodes several partitions at once.

mod chunk;
mod fetcher;
mod finder;
mod outcomes;
mod state;
mod turn;

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use brooklet_crew::Crew;

use self::state::{FetchPosition, FetchState, Shared, spawn};
use self::turn::Turn;
use crate::records::Records;
use crate::{Access, Partition, Position, Result, TopicUuid, lock};

pub use self::chunk::read_stored;
pub use self::turn::Fetched;

/// A leader moves, or a broker restarts, in less time than this.
const TROUBLE_AFTER: Duration = Duration::from_secs(10);
/// Less is decoded sooner than a helper wakes.
const SHARED_BYTES: usize = 64 << 10;

/// Ends a [`Reader::read`] from another thread, or else the next one.
pub struct Waker(Arc<Shared>);

impl Waker {
    pub fn wake(&self) {
        lock(&self.0.state).is_woken = true;
        self.0.arrived.notify_all();
    }
}

/// A consumer of the partitions that it is told to read. It belongs to no group.
pub struct Reader {
    shared: Arc<Shared>,
    /// What has come from each partition. They take turns.
    turns: VecDeque<Turn>,
    /// Buffers that no open batch is in.
    spare_records: Vec<Records>,
    crew: Crew,
}

impl Reader {
    /// While there is nothing to read, a broker is asked less and less often, within `waits`.
    pub fn new(access: Arc<Access>, waits: RangeInclusive<Duration>) -> Result<Reader> {
        let (state, changed, arrived) = Default::default();
        let shared = Arc::new(Shared { access, waits, state, changed, arrived });
        let finders = shared.clone();
        spawn("leader-finder", move || finder::run(&finders))?;
        let (turns, spare_records, crew) = Default::default();
        Ok(Reader { shared, turns, spare_records, crew })
    }

    pub fn work_with(&mut self, crew: Crew) {
        self.crew = crew;
    }

    /// Whether more has been fetched than has been read.
    pub fn has_more(&self) -> bool {
        !self.turns.is_empty()
    }

    pub fn waker(&self) -> Waker {
        Waker(self.shared.clone())
    }

    /// Reads these partitions from these offsets, beside the others that it reads already.
    pub fn start(&mut self, starts: &BTreeMap<Partition, impl Copy + Into<Position>>) {
        self.stop(starts.keys());
        let mut state = lock(&self.shared.state);
        state.serial += 1;
        state.last_start = state.serial;
        for (partition, next) in starts {
            let (next, start): (Position, _) = ((*next).into(), state.serial);
            let known = state.leaders.get(partition).and_then(|leader| leader.topic_id);
            if TopicUuid::differ(known, next.topic_id) {
                state.leaders.remove(partition);
            }
            let position = FetchPosition {
                next,
                held: None,
                start,
                served: 0,
                is_at_end: None,
                end: 0,
                trouble: None,
            };
            state.positions.insert(partition.clone(), position);
            if let Some(leader) = state.leaders.get(partition).cloned() {
                state.interrupt(&leader.address);
            }
        }
        self.shared.changed.notify_all();
    }

    /// What was fetched from these partitions, and not yet read, is dropped.
    pub fn stop<'a>(&mut self, partitions: impl IntoIterator<Item = &'a Partition>) {
        let mut state = lock(&self.shared.state);
        for stopped in partitions {
            state.positions.remove(stopped);
            state.arrivals.retain(|(partition, _)| partition != stopped);
            self.turns.retain(|turn| turn.partition != *stopped);
        }
    }

    /// Why some partition has not been fetched for a while. The reader keeps trying.
    pub fn trouble(&self) -> Option<String> {
        let state = lock(&self.shared.state);
        let mut troubles =
            state.positions.values().filter_map(|position| position.trouble.as_ref());
        troubles.find(|(since, _)| since.elapsed() > TROUBLE_AFTER).map(|(_, cause)| cause.clone())
    }

    /// Whether a broker has lately held its fetches back, for a quota.
    pub fn is_throttled(&self) -> bool {
        lock(&self.shared.state).throttled_at.is_some_and(|at| at.elapsed() < 3 * TROUBLE_AFTER)
    }

    /// Waits up to `wait` for news, and gives runs of at most `most` records each, and fewer than
    /// twice that for each of its crew's width. An error is repeated until its partition is stopped
    /// or started again.
    pub fn read(&mut self, wait: Duration, most: usize) -> Result<Vec<Fetched>> {
        self.collect(if self.turns.is_empty() { wait } else { Duration::ZERO });
        let (mut runs, mut rows, mut bytes, width) = (Vec::new(), 0, 0, self.crew.width());
        while rows < width * most.div_ceil(2) && bytes < width * (4 << 20) {
            match self.turns.front().map(Turn::error) {
                Some(Some(error)) if runs.is_empty() => return Err(error.clone()),
                Some(Some(_)) | None => break,
                Some(None) => {}
            }
            for run in self.take_turns(width, most) {
                (rows, bytes) = (rows + run.batch.len(), bytes + run.batch.bytes());
                runs.push(run);
            }
        }
        self.spare_records.truncate(width);
        Ok(runs)
    }

    fn collect(&mut self, wait: Duration) {
        let is_empty = |state: &mut FetchState| {
            state.arrivals.is_empty() && !std::mem::take(&mut state.is_woken)
        };
        let waited =
            self.shared.arrived.wait_timeout_while(lock(&self.shared.state), wait, is_empty);
        let arrivals =
            std::mem::take(&mut waited.unwrap_or_else(PoisonError::into_inner).0.arrivals);
        let known =
            self.turns.iter().filter(|_| !arrivals.is_empty()).map(|it| it.partition.clone());
        let mut places = BTreeMap::from_iter(known.zip(0..));
        for (partition, arrival) in arrivals {
            let place = *places.entry(partition.clone()).or_insert(self.turns.len());
            match self.turns.get_mut(place) {
                Some(turn) => turn.arrivals.push_back(arrival),
                None => self.turns.push_back(Turn::new(partition, arrival)),
            }
        }
    }

    /// Reads a run from each of the first `count` partitions.
    fn take_turns(&mut self, count: usize, most: usize) -> Vec<Fetched> {
        let mut taken = Vec::from_iter(self.turns.drain(..count.min(self.turns.len())));
        for turn in taken.iter_mut().filter(|turn| turn.records.is_none()) {
            let new = || Records::new(self.shared.access.is_embedded);
            turn.records = Some(self.spare_records.pop().unwrap_or_else(new));
        }
        let is_much = taken.iter().map(Turn::stored_bytes).sum::<usize>() >= SHARED_BYTES;
        let crew = if is_much { &self.crew } else { &Crew::default() };
        let mut runs = vec![None; taken.len()];
        crew.each(taken.iter_mut().zip(&mut runs).collect(), |(turn, run)| *run = turn.take(most));
        for mut turn in taken {
            if turn.must_go_on() {
                self.turns.push_front(turn);
                continue;
            }
            self.spare_records.extend(turn.records.take());
            if !turn.arrivals.is_empty() {
                self.turns.push_back(turn);
            }
        }
        runs.into_iter().flatten().collect()
    }
}

/// The threads end by themselves, at the latest when their requests do.
impl Drop for Reader {
    fn drop(&mut self) {
        let mut state = lock(&self.shared.state);
        state.is_closed = true;
        (state.positions, state.arrivals) = Default::default();
        let brokers: Vec<_> = state.fetchers.keys().cloned().collect();
        brokers.iter().for_each(|address| state.interrupt(address));
        self.shared.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use brooklet_record::batch::Row;

    use super::*;
    use crate::Cluster;

    /// The embedded broker holds a fetch for all of its wait, so only an interrupt can end this one.
    #[test]
    fn a_fetch_that_waits_long_gives_way_to_a_start() {
        let (cluster, hour) = (Cluster::embedded().unwrap(), Duration::from_secs(3600));
        cluster.ensure_topic("t", &Default::default()).unwrap();
        let mut reader = Reader::new(cluster.access().clone(), hour..=hour).unwrap();
        let (starts, began) = (BTreeMap::from([(("t".into(), 0), 0)]), Instant::now());
        let read = |reader: &mut Reader| {
            assert!(began.elapsed() < Duration::from_secs(60), "it never came");
            reader
                .read(Duration::from_millis(10), 1)
                .unwrap()
                .iter()
                .any(|run| !run.batch.is_empty())
        };
        reader.start(&starts);
        while !lock(&reader.shared.state).fetchers.values().any(Option::is_some) {
            read(&mut reader);
        }
        // Its answer shows that the broker has seen the fetch, which was sent before.
        cluster.topics().unwrap();
        let mut writer = cluster.writer("t").unwrap();
        writer.send(&Row::default(), None).and_then(|()| writer.flush()).unwrap();
        reader.start(&starts);
        while !read(&mut reader) {}
    }
}
