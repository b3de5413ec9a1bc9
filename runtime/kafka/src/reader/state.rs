//! What a reader and its threads share: where each partition is to be fetched, and what has come.

use std::collections::{BTreeMap, VecDeque};
use std::net::{Shutdown, TcpStream};
use std::ops::RangeInclusive;
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::time::{Duration, Instant};

use super::chunk::{Chunk, Held};
use crate::address::Address;
use crate::directory::Leader;
use crate::records::Damage;
use crate::{Access, Error, Partition, Position, Result, TopicUuid};

pub(super) struct Shared {
    pub(super) access: Arc<Access>,
    /// How long a broker may hold a fetch: when records have just come, and at rest.
    pub(super) waits: RangeInclusive<Duration>,
    pub(super) state: Mutex<FetchState>,
    /// Wakes the threads when partitions or their leaders have changed.
    pub(super) changed: Condvar,
    /// Wakes the reader.
    pub(super) arrived: Condvar,
}

#[derive(Default)]
pub(super) struct FetchState {
    /// The partitions that are being fetched.
    pub(super) positions: BTreeMap<Partition, FetchPosition>,
    pub(super) leaders: BTreeMap<Partition, Leader>,
    pub(super) arrivals: VecDeque<(Partition, Result<Arrival>)>,
    /// The brokers that have a thread, and its socket while that waits for a long fetch.
    pub(super) fetchers: BTreeMap<Address, Option<TcpStream>>,
    /// Counts starts and arrivals, to tell which came later.
    pub(super) serial: u64,
    /// The serial of the latest start.
    pub(super) last_start: u64,
    /// A fetch is overdue, so the leaders should be looked up again.
    pub(super) doubts_leaders: bool,
    /// When a broker last held a fetch back, for a quota.
    pub(super) throttled_at: Option<Instant>,
    pub(super) is_woken: bool,
    pub(super) is_closed: bool,
}

pub(super) struct FetchPosition {
    pub(super) next: Position,
    /// What comes just before that, and has not been handed over.
    pub(super) held: Option<Held>,
    /// The serial of its start, or of its move to another leader. An answer to an earlier fetch is
    /// dropped.
    pub(super) start: u64,
    /// The serial of its last records. A fetch is too small for all, so the lowest go first.
    pub(super) served: u64,
    /// None until a fetch has told.
    pub(super) is_at_end: Option<bool>,
    /// The high watermark at its last fetch.
    pub(super) end: i64,
    /// Since when no broker has been answering for it, and why.
    pub(super) trouble: Option<(Instant, String)>,
}

pub(super) struct Arrival {
    pub(super) chunk: Chunk,
    /// The partition had nothing more to give just then.
    pub(super) reaches_end: bool,
    pub(super) high_watermark: i64,
    pub(super) topic_id: Option<TopicUuid>,
    pub(super) _permit: Arc<ResponsePermit>,
}

/// The right to hold one response in memory. It goes back to its fetcher when all of that is read.
pub(super) struct ResponsePermit(pub(super) mpsc::SyncSender<()>);

impl Drop for ResponsePermit {
    fn drop(&mut self) {
        self.0.try_send(()).ok();
    }
}

impl FetchPosition {
    pub(super) fn note_trouble(&mut self, cause: &str) {
        self.trouble.get_or_insert_with(|| (Instant::now(), String::new())).1 = cause.into();
    }
}

impl FetchState {
    pub(super) fn led_by<'b>(
        &'b self,
        address: &'b Address,
    ) -> impl Iterator<Item = (&'b Partition, &'b FetchPosition, &'b Leader)> {
        self.positions.iter().filter_map(move |(partition, position)| {
            let leader = self.leaders.get(partition).filter(|it| it.address == *address)?;
            Some((partition, position, leader))
        })
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.positions.values().flat_map(|it| &it.held).map(|held| held.stored.len()).sum()
    }

    pub(super) fn leaderless(&self) -> impl Iterator<Item = &Partition> {
        self.positions.keys().filter(|partition| !self.leaders.contains_key(partition))
    }

    /// Ends the fetching of a partition. The reader meets `error` after what has come from it.
    pub(super) fn fail(&mut self, partition: Partition, error: crate::Error) {
        self.positions.remove(&partition);
        self.arrivals.push_back((partition, Err(error)));
    }

    /// Has a broker's thread give up a long fetch, and ask again.
    pub(super) fn interrupt(&mut self, address: &Address) {
        if let Some(socket) = self.fetchers.get_mut(address).and_then(Option::take) {
            socket.shutdown(Shutdown::Both).ok();
        }
    }
}

pub(super) fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<()> {
    let started = std::thread::Builder::new().name(name.into()).spawn(run);
    started
        .map(drop)
        .map_err(|error| Error::Unavailable(format!("no thread can be started: {error}")))
}

pub(super) fn out_of_range((topic, partition): &Partition) -> Error {
    Error::OutOfRange { topic: topic.clone(), partition: *partition }
}

pub(super) fn unreadable((topic, number): &Partition, offset: i64, damage: &Damage) -> Error {
    Error::Refused(format!(
        "partition {number} of {topic:?} cannot be read at offset {offset}: {damage}"
    ))
}
