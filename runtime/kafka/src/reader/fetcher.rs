//! A reader's thread that fetches from one broker. It hands over bytes, and decodes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, PoisonError, mpsc};
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use uuid::Uuid;

use super::chunk::{Chunk, Held};
use super::state::{
    Arrival, FetchPosition, FetchState, ResponsePermit, Shared, out_of_range, spawn, unreadable,
};
use crate::address::Address;
use crate::brokers::Brokers;
use crate::connection::topic_name;
use crate::directory::Leader;
use crate::error::RequestError;
use crate::records::Header;
use crate::{Partition, Result, TopicUuid, lock};

/// One to read, and one on its way.
const RESPONSES_HELD: usize = 2;
/// Of doubtful transactions, in all partitions. Beyond it the broker is taken at its word.
const MOST_HELD_BYTES: usize = 32 << 20;
/// A fetch that may wait longer is cut off for a new partition, at the cost of a connection.
const TOLERABLE_WAIT: Duration = Duration::from_millis(250);
const SILENCE: Duration = Duration::from_secs(15);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);
/// How many partitions make for a millisecond between two small fetches.
const PARTITIONS_A_MILLISECOND: usize = 25;
/// A thread ends once its broker has led nothing for this long.
const LINGER: Duration = Duration::from_secs(60);
const SMALLEST_FETCH_BYTES: i32 = 256 << 10;
const READ_COMMITTED: i8 = 1;
/// The first versions of Fetch that check an epoch, and that name a topic by its id.
const WITH_EPOCH: i16 = 12;
const BY_ID: i16 = 13;

/// Sees that a broker has a thread, and that the thread soon looks at its partitions again.
pub(super) fn ensure(
    shared: &Arc<Shared>,
    state: &mut FetchState,
    address: &Address,
) -> Result<()> {
    state.interrupt(address);
    if !state.fetchers.contains_key(address) {
        let fetcher = Fetcher {
            brokers: Brokers::new(shared.access.clone()),
            shared: shared.clone(),
            address: address.clone(),
            stirred_at: Instant::now(),
        };
        spawn("fetcher", move || fetcher.run())?;
        state.fetchers.insert(address.clone(), None);
    }
    Ok(())
}

struct Fetcher {
    shared: Arc<Shared>,
    address: Address,
    brokers: Brokers,
    /// When records last came. Fetches wait longer as that recedes, so that idling is cheap.
    stirred_at: Instant,
}

/// The serial of each partition's start, and its topic's id.
type Asked = BTreeMap<Partition, (u64, Option<TopicUuid>)>;

impl Fetcher {
    fn run(mut self) {
        let (returns, permits) = mpsc::sync_channel(RESPONSES_HELD);
        (0..RESPONSES_HELD).for_each(|_| drop(ResponsePermit(returns.clone())));
        while permits.recv().is_ok() {
            let permit = Arc::new(ResponsePermit(returns.clone()));
            if !self.wait_for_partitions() {
                return;
            }
            match self.fetch() {
                Ok((asked, response)) => {
                    let throttle = response.throttle_time_ms.try_into().unwrap_or(0);
                    let pause = pause_after(&response, asked.len());
                    self.deliver(&asked, response, &permit);
                    self.wait_out(Duration::from_millis(throttle));
                    std::thread::sleep(pause);
                }
                Err(failure) => self.recover(failure),
            }
        }
    }

    /// The broker reads nothing from this connection meanwhile.
    fn wait_out(&self, throttle: Duration) {
        if !throttle.is_zero() {
            let mut state = lock(&self.shared.state);
            state.throttled_at = Some(Instant::now());
            drop(self.shared.changed.wait_timeout_while(state, throttle, |it| !it.is_closed));
        }
    }

    /// False when the thread should end.
    fn wait_for_partitions(&self) -> bool {
        let Shared { state, changed, .. } = &*self.shared;
        let has_nothing = |state: &mut FetchState| {
            !state.is_closed && state.led_by(&self.address).next().is_none()
        };
        let waited = changed.wait_timeout_while(lock(state), LINGER, has_nothing);
        let (mut state, waited) = waited.unwrap_or_else(PoisonError::into_inner);
        let is_over = state.is_closed || waited.timed_out();
        if is_over {
            state.fetchers.remove(&self.address);
            state.leaders.retain(|_, leader| leader.address != self.address);
        }
        !is_over
    }

    /// Gives nothing if it is interrupted.
    fn fetch(&mut self) -> Result<(Asked, FetchResponse), RequestError> {
        let (shared, address) = (&*self.shared, &self.address);
        let wait =
            (self.stirred_at.elapsed() / 4).clamp(*shared.waits.start(), *shared.waits.end());
        let mut is_long = false;
        let sent = self.brokers.with(address, SILENCE, |connection| {
            let mut state = lock(&shared.state);
            let have_ids = state.led_by(address).all(|(.., leader)| leader.topic_id.is_some());
            let highest = match have_ids {
                _ if shared.access.is_embedded => WITH_EPOCH - 1,
                true => BY_ID,
                false => BY_ID - 1,
            };
            let version = connection.version_up_to::<FetchRequest>(highest)?;
            let (asked, request) = request(shared, &state, address, wait, version);
            if request.max_wait_ms > TOLERABLE_WAIT.as_millis() as i32 {
                state.fetchers.insert(address.clone(), Some(connection.socket()?));
                tracing::trace!(?wait, "resting");
                is_long = true;
            }
            drop(state);
            let held = Duration::from_millis(request.max_wait_ms.unsigned_abs().into());
            connection.send_as(version, &request, SILENCE).map(|()| (asked, held))
        });
        let is_wanted = |_: &mut Brokers| {
            let mut state = lock(&shared.state);
            state.doubts_leaders = true;
            shared.changed.notify_all();
            state.led_by(address).next().is_some()
        };
        let fetched = sent.and_then(|(asked, held)| {
            let limits = (held, SILENCE);
            Ok((asked, self.brokers.receive_while::<FetchRequest>(address, limits, is_wanted)?))
        });
        let take_socket = || lock(&shared.state).fetchers.insert(address.clone(), None).flatten();
        if is_long && take_socket().is_none() {
            self.brokers.disconnect(address);
            return Ok(Default::default());
        }
        let (asked, response) = fetched?;
        RequestError::check(response.error_code, || format!("fetching from {address}"))?;
        self.check_ids(&asked, &response)?;
        Ok((asked, response))
    }

    /// Kafka 2.8 to 3.0 give topics ids, but fetch by name. So records may be those of a topic that
    /// was made again since its leader was looked up.
    fn check_ids(&mut self, asked: &Asked, response: &FetchResponse) -> Result<(), RequestError> {
        let has_records = |it: &PartitionData| it.records.as_ref().is_some_and(|it| !it.is_empty());
        let by_name = response.responses.iter().filter(|it| it.topic_id.is_nil());
        let given = by_name.filter(|it| it.partitions.iter().any(has_records));
        let given = BTreeSet::from_iter(given.map(|it| it.topic.as_str()));
        let ids = asked.iter().filter_map(|((topic, _), (_, id))| Some((&**topic, (*id)?)));
        let ids = BTreeMap::from_iter(ids.filter(|(topic, _)| given.contains(topic)));
        if ids.is_empty() || self.shared.access.is_embedded {
            return Ok(());
        }
        let found = self.brokers.metadata(Some(&Vec::from_iter(ids.keys().copied())), SILENCE)?;
        let is_same = |(topic, id): &(&&str, &TopicUuid)| matches!(found.get(**topic), Some(Ok(it)) if !TopicUuid::differ(it.id, Some(**id)));
        match ids.iter().find(|it| !is_same(it)) {
            Some((topic, _)) => {
                Err(RequestError::Passing(format!("the topic {topic:?} has been deleted")))
            }
            None => Ok(()),
        }
    }

    /// The broker may be gone, so its partitions' leaders are looked up again.
    fn recover(&mut self, failure: RequestError) {
        let cause = failure.into_error().to_string();
        tracing::debug!("fetching again: {cause}");
        let mut state = lock(&self.shared.state);
        let FetchState { positions, leaders, .. } = &mut *state;
        for (partition, _) in leaders.extract_if(.., |_, leader| leader.address == self.address) {
            positions
                .get_mut(&partition)
                .into_iter()
                .for_each(|position| position.note_trouble(&cause));
        }
        drop(state);
        self.shared.changed.notify_all();
        std::thread::sleep(PAUSE_AFTER_FAILURE);
    }

    fn deliver(&mut self, asked: &Asked, response: FetchResponse, permit: &Arc<ResponsePermit>) {
        let mut state = lock(&self.shared.state);
        let known = (state.leaders.len(), state.arrivals.len());
        for topic in response.responses {
            let id = TopicUuid::announced(topic.topic_id);
            let by_id = asked.iter().find(|(_, (_, of))| id.is_some() && *of == id);
            let name = by_id.map_or_else(|| topic.topic.as_str().into(), |(it, _)| it.0.clone());
            for data in topic.partitions {
                let partition = (name.clone(), data.partition_index.cast_unsigned());
                let start = state.positions.get(&partition).map(|position| position.start);
                if let Some((_, id)) = asked.get(&partition).filter(|it| Some(it.0) == start) {
                    match take(&mut state, (&partition, *id), data, permit) {
                        Ok(()) => {}
                        Err(RequestError::Final(error)) => state.fail(partition, error),
                        Err(failure) => {
                            tracing::debug!("fetching again: {}", failure.into_error());
                            state.leaders.remove(&partition);
                        }
                    }
                }
            }
        }
        let (has_lost, has_brought) =
            (state.leaders.len() < known.0, state.arrivals.len() > known.1);
        drop(state);
        if has_lost {
            self.shared.changed.notify_all();
        }
        if has_brought {
            self.stirred_at = Instant::now();
            self.shared.arrived.notify_all();
        }
    }
}

/// A fetch costs by the partitions that it asks for, and comes back once one of them has a record.
/// So unless there is a backlog, records are given time to gather in many.
fn pause_after(response: &FetchResponse, partitions: usize) -> Duration {
    let given = response.responses.iter().flat_map(|topic| &topic.partitions);
    let bytes: usize = given.filter_map(|it| it.records.as_ref()).map(|it| it.len()).sum();
    match bytes < SMALLEST_FETCH_BYTES as usize / 2 {
        true => Duration::from_millis((partitions / PARTITIONS_A_MILLISECOND).min(100) as u64),
        false => Duration::ZERO,
    }
}

fn request(
    shared: &Shared,
    state: &FetchState,
    address: &Address,
    wait: Duration,
    version: i16,
) -> (Asked, FetchRequest) {
    let mut led: Vec<_> = state.led_by(address).collect();
    led.sort_by_key(|(_, position, _)| position.served);
    // Where a partition stands is news even if it has no records.
    let is_owed = led.is_empty() || led.iter().any(|(_, position, _)| position.is_at_end.is_none());
    let of_topic = |same: &[(&Partition, &FetchPosition, &Leader)]| {
        let partitions = same.iter().map(|((_, number), position, leader)| {
            let last_epoch = position.next.leader_epoch.filter(|_| version >= WITH_EPOCH);
            FetchPartition::default()
                .with_partition(number.cast_signed())
                .with_current_leader_epoch(leader.epoch)
                .with_fetch_offset(position.next.offset)
                .with_last_fetched_epoch(last_epoch.unwrap_or(-1))
                .with_partition_max_bytes(shared.access.partition_fetch_bytes)
        });
        FetchTopic::default()
            .with_topic(topic_name(&same[0].0.0))
            .with_topic_id(same[0].2.topic_id.map_or(Uuid::nil(), |id| Uuid::from_bytes(id.0)))
            .with_partitions(partitions.collect())
    };
    let (total, brokers) = (shared.access.fetch_bytes, state.fetchers.len().max(1) as i32);
    let request = FetchRequest::default()
        .with_max_wait_ms(if is_owed { 0 } else { wait.as_millis() as i32 })
        .with_min_bytes(1)
        .with_max_bytes((total / brokers).max(SMALLEST_FETCH_BYTES).min(total))
        .with_isolation_level(READ_COMMITTED)
        .with_topics(led.chunk_by(|one, other| one.0.0 == other.0.0).map(of_topic).collect());
    let asked = led.iter().map(|(it, at, leader)| ((*it).clone(), (at.start, leader.topic_id)));
    (asked.collect(), request)
}

/// Moves a partition's position past `data`, and passes that on if it holds any news.
fn take(
    state: &mut FetchState,
    (partition, topic_id): (&Partition, Option<TopicUuid>),
    data: PartitionData,
    permit: &Arc<ResponsePermit>,
) -> Result<(), RequestError> {
    let (topic, number) = partition;
    let Some(position) = state.positions.get_mut(partition) else { return Ok(()) };
    let (offset, diverges_at) = (position.next.offset, data.diverging_epoch.end_offset);
    if data.error_code == ResponseError::OffsetOutOfRange.code()
        || (0..offset).contains(&diverges_at)
    {
        return Err(RequestError::Final(out_of_range(partition)));
    }
    if diverges_at >= offset {
        // This replica only ever saw the log after that epoch's records were compacted away.
        position.next.leader_epoch = None;
        return Ok(());
    }
    let doing = || format!("reading partition {number} of {topic:?} at offset {offset}");
    if let Err(failure) = RequestError::check(data.error_code, doing) {
        if let RequestError::Passing(cause) = &failure {
            position.note_trouble(cause);
        }
        return Err(failure);
    }
    let aborts = data.aborted_transactions.iter().flatten();
    let aborts = aborts.map(|aborted| (aborted.first_offset, aborted.producer_id.0)).collect();
    let fresh = data.records.unwrap_or_default();
    let damaged = |damage| RequestError::Final(unreadable(partition, offset, &damage));
    if position.held.is_some() && Header::read(&fresh).map_err(damaged)?.is_none() {
        return Ok(());
    }
    let (stored, from) = match position.held.take() {
        Some(Held { stored, from }) => ([&stored[..], &fresh].concat().into(), from),
        None => (fresh, offset),
    };
    let (mut chunk, end) = Chunk::new(stored, from, aborts).map_err(damaged)?;
    let readable =
        if data.last_stable_offset < 0 { data.high_watermark } else { data.last_stable_offset };
    let (has_moved, reaches_end) = (end > offset, end >= readable);
    // At the end there is no next fetch to wait for.
    let held = chunk.hold_back(|| !reaches_end && state.held_bytes() < MOST_HELD_BYTES);
    let Some(position) = state.positions.get_mut(partition) else { return Ok(()) };
    position.held = held;
    let was_at_end = position.is_at_end.replace(reaches_end) == Some(true);
    (position.next.offset, position.trouble) = (end, None);
    position.next.topic_id = position.next.topic_id.or(topic_id);
    if has_moved {
        position.next.leader_epoch = chunk.last_epoch;
        state.serial += 1;
        position.served = state.serial;
    }
    let high_watermark = data.high_watermark;
    let has_grown = std::mem::replace(&mut position.end, high_watermark) != high_watermark;
    if has_moved || has_grown || (reaches_end && !was_at_end) {
        let _permit = permit.clone();
        let arrival = Arrival { chunk, reaches_end, high_watermark, topic_id, _permit };
        state.arrivals.push_back((partition.clone(), Ok(arrival)));
    }
    Ok(())
}
