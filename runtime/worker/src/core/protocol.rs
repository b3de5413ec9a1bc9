//! What passes between a worker and its driver.
//!
//! The driver carries out each [`Request`] before it polls for the next. If one fails, it hands in
//! [`Event::Failed`]. Only [`Request::Ask`] goes on in the background, so that a slow broker holds
//! up no records. Its answer, new directions and the order to stop may come between any two requests.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brooklet_engine::function::Function;
use brooklet_kafka::{Fetched, GroupOffset, Partition, Position, TopicConfig, TopicInfo};
use brooklet_record::batch::{Batch, Row};
use brooklet_record::time::Time;

use super::error::{Result, WorkerError};
use super::revision::{Revision, TaskId};
use super::store::LocalStore;
use crate::{Orders, Report};

/// An offset for each partition.
pub(crate) type Offsets = BTreeMap<Partition, i64>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    pub(crate) wall: Time,
    /// Since the worker was made. Unlike the wall clock, it never jumps.
    pub(crate) uptime: Duration,
}

#[derive(Debug)]
pub(crate) enum Request {
    /// Join the consumer group, and start a producer whose transactions may last so long.
    Connect(Duration),
    /// Change the producer's limits. No transaction is open.
    LimitProducer {
        batch_bytes: usize,
        timeout: Duration,
    },
    /// Abort any open transaction, as far as Kafka answers. Then drop the clients, and so leave
    /// the group. This never fails.
    Disconnect,
    /// Start the functions of the latest directions' revision. Gives [`Event::Loaded`].
    Load,
    /// Gives [`Event::Health`].
    CheckHealth,
    /// Let a rebalance go on. Gives any [`Event::Assigned`] and [`Event::Revoked`].
    PollGroup,
    /// Gives [`Event::StoreOpened`] for the task of this changelog partition.
    OpenStore(Partition),

    /// Fetch from these positions, dropping whatever has come from the same partitions.
    StartFetching(Channel, BTreeMap<Partition, Position>),
    StopFetching(Channel, Vec<Partition>),
    /// Wait up to so long for records or an answer. Gives [`Event::Fetched`] or
    /// [`Event::OutOfRange`].
    Read(Channel, Duration),
    /// Call `Worker::work`, with a slice that is over at this uptime.
    Work {
        until: Duration,
    },

    /// Call `Worker::produce`, and write what it gives in the open transaction, or a new one.
    Produce,
    /// Wait until every record is in the log. Gives [`Event::Flushed`].
    Flush,
    /// Refused unless the worker still has its place in the group. This is the only fence.
    SendOffsets(Vec<GroupOffset>),
    Commit,
    Abort,

    /// Gives [`Event::Answered`] some time later, unless another of its purpose replaces it.
    Ask(QueryId, Query),
    /// The same, before the next request.
    AskAndWait(QueryId, Query),
    /// Have Kafka drop the records before these offsets.
    Purge(Offsets),
    /// Have this topic keep its records for ever, if Kafka allows that. This never fails.
    LiftRetention(String),

    /// All state is committed just now, so others may look into it with `Worker::task`.
    ServeProbes,
    Publish(Box<Published>),
    /// Wait up to so long for an answer or new directions.
    Sleep(Duration),
    Exit,
}

pub(crate) enum Event {
    Directed(Directions),
    Stop,
    Failed(WorkerError),
    /// A call into the worker panicked, so nothing that it holds can be trusted.
    Panicked,
    Loaded(Loaded),
    Health {
        disk_has_room: bool,
        /// Why it cannot fetch, or is not in its group.
        trouble: Option<String>,
        reads_are_throttled: bool,
    },
    /// A quota holds writes back for so much longer. Any request that writes may give this.
    Throttled(Duration),
    /// Where the records of the open transaction end, in each partition whose broker has told.
    Flushed(Offsets),
    /// The changelog partitions whose slots are now this worker's.
    Assigned(Vec<Partition>),
    Revoked(Vec<Partition>),
    StoreOpened(Partition, Box<dyn LocalStore>),
    Fetched(Channel, Vec<Fetched>),
    /// The next record to fetch is not there.
    OutOfRange(Channel, Partition),
    Answered(QueryId, brooklet_kafka::Result<Answer>),
}

/// Each fetches by itself, since a pipeline may read its own dead letters as a source too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Channel {
    Inputs,
    DeadLetters,
}

/// What all of a node's workers for one pipeline should be doing.
#[derive(Clone)]
pub(crate) struct Directions {
    pub(crate) revision: Arc<Revision>,
    pub(crate) orders: Arc<Orders>,
    /// Rises whenever a failed worker should try again.
    pub(crate) attempt: u64,
    /// Rises with every change.
    pub(crate) serial: u64,
}

pub(crate) struct Loaded {
    pub(crate) revision: Arc<Revision>,
    /// One for each of the plan's.
    pub(crate) functions: Vec<Box<dyn Function>>,
    /// The topics and the configs of [`Revision::named_topics`].
    pub(crate) topics: Answer,
}

/// A report, and the directions that it reflects.
#[derive(Clone, Debug, Default)]
pub(crate) struct Published {
    pub(crate) report: Report,
    pub(crate) attempt: u64,
    pub(crate) serial: u64,
    /// The tasks that can be looked into.
    pub(crate) running: Vec<TaskId>,
    /// Since when it has had work and committed nothing, and its last error.
    pub(crate) waiting: Option<(Time, Option<String>)>,
    /// The worker has ended, and only its totals still count.
    pub(crate) has_retired: bool,
}

/// What a worker's tasks work under, until it is over.
pub(crate) struct TimeSlice<'a> {
    pub(crate) now: Time,
    /// Asked between pieces of work.
    pub(crate) is_over: &'a (dyn Fn() -> bool + Sync),
    pub(crate) observe: &'a Observe<'a>,
    /// How many tasks should have their turns at once.
    pub(crate) width: usize,
    pub(crate) take_turns: &'a TakeTurns<'a>,
}

/// Lent what each source and step gives.
pub(crate) type Observe<'a> = dyn Fn(&str, &Batch) + Sync + 'a;

/// One task's piece of work, for any thread that has an instance of each of the plan's functions.
pub(crate) type Turn<'a> = Box<dyn FnOnce(&mut [Box<dyn Function>]) + Send + 'a>;

/// Takes all of the turns, in any order. It is lent the worker's own functions.
pub(crate) type TakeTurns<'a> = dyn Fn(Vec<Turn<'_>>, &mut [Box<dyn Function>]) + 'a;

/// Takes a record for a topic, with its partition unless its key decides that, and its timestamp.
pub(crate) type Produce<'a> = dyn FnMut(&str, Option<u32>, Time, &Row<'_>) -> Result + 'a;

/// Which rule asks. Each has at most one query on its way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purpose {
    Restore,
    Discovery,
    Configs,
    Tombstones,
    Idleness,
    Loading,
    Ending,
    Finishing,
    Sealing,
    Pacing,
    Lag,
    Redrive,
    Gap,
    Growth,
}

pub(crate) type QueryId = (Purpose, u64);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Query {
    /// Listing every topic is costly on a large cluster.
    pub(crate) all_topics: bool,
    pub(crate) topics: Vec<String>,
    pub(crate) configs: Vec<String>,
    pub(crate) beginnings: Vec<Partition>,
    /// After every record written, whether or not its transaction has ended.
    pub(crate) ends: Vec<Partition>,
    /// The text that each partition's owner last committed with its offset in the group.
    pub(crate) notes: Vec<Partition>,
    /// Those offsets, or −1, as they were before `ends` are looked up. One that an open transaction
    /// may yet change is left out.
    pub(crate) committed: Vec<Partition>,
    /// Where the records of these leader epochs end.
    pub(crate) epoch_ends: BTreeMap<Partition, i32>,
}

/// What does not exist is left out.
#[derive(Debug, Default)]
pub(crate) struct Answer {
    pub(crate) topics: BTreeMap<String, TopicInfo>,
    pub(crate) configs: BTreeMap<String, TopicConfig>,
    pub(crate) beginnings: Offsets,
    pub(crate) ends: Offsets,
    pub(crate) notes: BTreeMap<Partition, String>,
    pub(crate) committed: Offsets,
    pub(crate) epoch_ends: Offsets,
}
