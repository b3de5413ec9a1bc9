//! Reads committed records by the thousand, straight into columns.
//!
//! A thread for each broker fetches ahead by one response. The caller's own thread decompresses and
//! decodes, so records wait in their small form, and are in its cache when it works on them.

mod board;
mod chunk;
mod fetcher;
mod finder;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use brooklet_record::batch::Batch;

use self::board::{Arrival, Board, Place, Shared};
use crate::records::{Damage, Records};
use crate::{Access, Error, Partition, Result, lock};

pub use self::chunk::read_stored;

/// A leader moves, or a broker restarts, in less time than this.
const TROUBLE_AFTER: Duration = Duration::from_secs(10);

/// Consecutive records of one partition. It has none if only the position moved.
#[derive(Clone, Debug)]
pub struct Fetched {
    pub topic: Arc<str>,
    pub partition: u32,
    pub batch: Batch,
    /// Where reading goes on.
    pub next_offset: i64,
    /// The partition had nothing more to give just then.
    pub reaches_end: bool,
}

/// A consumer of the partitions that it is told to read. It belongs to no group.
pub struct Reader {
    shared: Arc<Shared>,
    /// What has come from each partition. They take turns.
    turns: VecDeque<(Partition, VecDeque<Result<Arrival>>)>,
    /// The open batch, which belongs to the first of the turns.
    records: Records,
}

fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<()> {
    let started = std::thread::Builder::new().name(name.into()).spawn(run);
    started
        .map(drop)
        .map_err(|error| Error::Unavailable(format!("no thread can be started: {error}")))
}

fn unreadable((topic, number): &Partition, offset: i64, damage: &Damage) -> Error {
    Error::Refused(format!(
        "partition {number} of {topic:?} cannot be read at offset {offset}: {damage}"
    ))
}

impl Reader {
    /// While there is nothing to read, a broker is asked less often, down to once a `longest_wait`.
    pub fn new(access: Arc<Access>, longest_wait: Duration) -> Result<Reader> {
        let (board, changed, arrived) = Default::default();
        let shared = Arc::new(Shared { access, longest_wait, board, changed, arrived });
        let finders = shared.clone();
        spawn("leader-finder", move || finder::run(&finders))?;
        Ok(Reader { shared, turns: VecDeque::new(), records: Records::default() })
    }

    /// Reads these partitions from these offsets, beside the others that it reads already.
    pub fn start(&mut self, starts: &BTreeMap<Partition, i64>) {
        self.stop(starts.keys());
        let mut board = lock(&self.shared.board);
        board.serial += 1;
        board.last_start = board.serial;
        for (partition, offset) in starts {
            let (offset, start) = (*offset, board.serial);
            let place = Place { offset, start, served: 0, is_at_end: None, trouble: None };
            board.places.insert(partition.clone(), place);
            if let Some(leader) = board.leaders.get(partition).cloned() {
                board.interrupt(&leader.address);
            }
        }
        self.shared.changed.notify_all();
    }

    /// What was fetched from these partitions, and not yet read, is dropped.
    pub fn stop<'a>(&mut self, partitions: impl IntoIterator<Item = &'a Partition>) {
        let mut board = lock(&self.shared.board);
        for stopped in partitions {
            board.places.remove(stopped);
            board.arrivals.retain(|(partition, _)| partition != stopped);
            self.turns.retain(|(partition, _)| partition != stopped);
        }
    }

    /// A partition's end, committed or not, as the last fetch reported it.
    pub fn known_end(&self, partition: &Partition) -> Option<i64> {
        lock(&self.shared.board).ends.get(partition).copied()
    }

    /// Why some partition has not been fetched for a while. The reader keeps trying.
    pub fn trouble(&self) -> Option<String> {
        let board = lock(&self.shared.board);
        let mut troubles = board.places.values().filter_map(|place| place.trouble.as_ref());
        troubles.find(|(since, _)| since.elapsed() > TROUBLE_AFTER).map(|(_, cause)| cause.clone())
    }

    /// Waits up to `wait` for news, and gives runs of at most `most` records each, and fewer than
    /// twice that in all. An error is repeated until its partition is stopped or started again.
    pub fn read(&mut self, wait: Duration, most: usize) -> Result<Vec<Fetched>> {
        self.collect(if self.turns.is_empty() { wait } else { Duration::ZERO });
        let (mut runs, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while rows < most.div_ceil(2) && bytes < 4 << 20 {
            match self.take_turn(most) {
                Some(Ok(run)) => {
                    (rows, bytes) = (rows + run.batch.len(), bytes + run.batch.bytes());
                    runs.push(run);
                }
                Some(Err(error)) if runs.is_empty() => return Err(error),
                Some(Err(_)) | None => break,
            }
        }
        Ok(runs)
    }

    fn collect(&mut self, wait: Duration) {
        let is_empty = |board: &mut Board| board.arrivals.is_empty();
        let waited =
            self.shared.arrived.wait_timeout_while(lock(&self.shared.board), wait, is_empty);
        let arrivals =
            std::mem::take(&mut waited.unwrap_or_else(PoisonError::into_inner).0.arrivals);
        for (partition, arrival) in arrivals {
            match self.turns.iter_mut().find(|(known, _)| *known == partition) {
                Some((_, earlier)) => earlier.push_back(arrival),
                None => self.turns.push_back((partition, [arrival].into())),
            }
        }
    }

    fn take_turn(&mut self, most: usize) -> Option<Result<Fetched>> {
        let (partition, arrivals) = self.turns.front_mut()?;
        let Arrival { chunk, reaches_end, .. } = match arrivals.front_mut()? {
            Ok(arrival) => arrival,
            Err(error) => return Some(Err(error.clone())),
        };
        let batch = match chunk.read(&mut self.records, most) {
            Ok(batch) => batch,
            Err(damage) => {
                let error = unreadable(partition, chunk.next_offset, &damage);
                arrivals[0] = Err(error.clone());
                return Some(Err(error));
            }
        };
        let (next_offset, is_finished) = (chunk.next_offset, chunk.is_finished());
        let (keeps_turn, reaches_end) = (chunk.has_open_batch(), *reaches_end && is_finished);
        let (topic, partition) = partition.clone();
        if is_finished {
            arrivals.pop_front();
        }
        // What has arrived since is more to give.
        let reaches_end = reaches_end && arrivals.is_empty();
        if arrivals.is_empty() {
            self.turns.pop_front();
        } else if !keeps_turn {
            self.turns.rotate_left(1);
        }
        Some(Ok(Fetched { topic, partition, batch, next_offset, reaches_end }))
    }
}

/// The threads end by themselves, at the latest when their requests do.
impl Drop for Reader {
    fn drop(&mut self) {
        let mut board = lock(&self.shared.board);
        board.is_closed = true;
        (board.places, board.arrivals) = Default::default();
        let brokers: Vec<_> = board.fetchers.keys().cloned().collect();
        brokers.iter().for_each(|address| board.interrupt(address));
        self.shared.changed.notify_all();
    }
}
