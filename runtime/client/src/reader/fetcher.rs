//! A reader's thread that fetches from one broker. It hands over bytes, and decodes nothing.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, mpsc};
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::board::{Arrival, Board, Place, Shared, Ticket};
use super::chunk::Chunk;
use super::{spawn, unreadable};
use crate::access::Address;
use crate::brokers::{Brokers, Leader};
use crate::connection::topic_name;
use crate::error::Miss;
use crate::{Error, Partition, Result, lock};

/// One to read, and one on its way.
const RESPONSES_HELD: usize = 2;
/// Records end a fetch at once, but a partition that is newly started waits for its end.
const SHORTEST_WAIT: Duration = Duration::from_millis(50);
/// A fetch that may wait longer is cut off for a new partition, at the cost of a connection.
const TOLERABLE_WAIT: Duration = Duration::from_millis(250);
const SILENCE: Duration = Duration::from_secs(15);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);
/// A thread ends once its broker has led nothing for this long.
const LINGER: Duration = Duration::from_secs(60);
const SMALLEST_FETCH_BYTES: i32 = 256 << 10;
const READ_COMMITTED: i8 = 1;

/// Sees that a broker has a thread, and that the thread soon looks at its partitions again.
pub(super) fn ensure(shared: &Arc<Shared>, board: &mut Board, address: &Address) -> Result<()> {
    board.interrupt(address);
    if !board.fetchers.contains_key(address) {
        let fetcher = Fetcher {
            brokers: Brokers::new(shared.access.clone()),
            shared: shared.clone(),
            address: address.clone(),
            stirred_at: Instant::now(),
        };
        spawn("fetcher", move || fetcher.run())?;
        board.fetchers.insert(address.clone(), None);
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

/// The serial of each partition's start.
type Asked = BTreeMap<Partition, u64>;

impl Fetcher {
    fn run(mut self) {
        let (returns, tickets) = mpsc::sync_channel(RESPONSES_HELD);
        (0..RESPONSES_HELD).for_each(|_| drop(Ticket(returns.clone())));
        while tickets.recv().is_ok() {
            let ticket = Arc::new(Ticket(returns.clone()));
            if !self.wait_for_partitions() {
                return;
            }
            match self.fetch() {
                Ok((asked, response)) => self.deliver(&asked, response, &ticket),
                Err(miss) => self.recover(miss),
            }
        }
    }

    /// False when the thread should end.
    fn wait_for_partitions(&self) -> bool {
        let Shared { board, changed, .. } = &*self.shared;
        let has_nothing =
            |board: &mut Board| !board.is_closed && board.led_by(&self.address).next().is_none();
        let waited = changed.wait_timeout_while(lock(board), LINGER, has_nothing);
        let (mut board, waited) = waited.unwrap_or_else(PoisonError::into_inner);
        let is_over = board.is_closed || waited.timed_out();
        if is_over {
            board.fetchers.remove(&self.address);
            board.leaders.retain(|_, leader| leader.address != self.address);
        }
        !is_over
    }

    /// Gives nothing if it is interrupted.
    fn fetch(&mut self) -> Result<(Asked, FetchResponse), Miss> {
        let (shared, address) = (&*self.shared, &self.address);
        let wait = (self.stirred_at.elapsed() / 4).min(shared.longest_wait).max(SHORTEST_WAIT);
        let mut is_long = false;
        let fetched = self.brokers.with(address, SILENCE, |connection| {
            let mut board = lock(&shared.board);
            let (asked, request) = request(shared, &board, address, wait);
            if request.max_wait_ms > TOLERABLE_WAIT.as_millis() as i32 {
                board.fetchers.insert(address.clone(), Some(connection.socket()?));
                tracing::trace!(?wait, "resting");
                is_long = true;
            }
            drop(board);
            Ok((asked, connection.call(&request, wait + SILENCE)?))
        });
        let take_socket = || lock(&shared.board).fetchers.insert(address.clone(), None).flatten();
        if is_long && take_socket().is_none() {
            self.brokers.disconnect(address);
            return Ok(Default::default());
        }
        let (asked, response) = fetched?;
        Miss::check(response.error_code, || format!("fetching from {address}"))?;
        Ok((asked, response))
    }

    /// The broker may be gone, so its partitions' leaders are looked up again.
    fn recover(&mut self, miss: Miss) {
        let cause = miss.into_error().to_string();
        tracing::debug!("fetching again: {cause}");
        let mut board = lock(&self.shared.board);
        let Board { places, leaders, .. } = &mut *board;
        for (partition, _) in leaders.extract_if(.., |_, leader| leader.address == self.address) {
            places.get_mut(&partition).into_iter().for_each(|place| place.note_trouble(&cause));
        }
        drop(board);
        self.shared.changed.notify_all();
        std::thread::sleep(PAUSE_AFTER_FAILURE);
    }

    fn deliver(&mut self, asked: &Asked, response: FetchResponse, ticket: &Arc<Ticket>) {
        let mut board = lock(&self.shared.board);
        let known = (board.leaders.len(), board.arrivals.len());
        for topic in response.responses {
            let name: Arc<str> = topic.topic.as_str().into();
            for data in topic.partitions {
                let partition = (name.clone(), data.partition_index.cast_unsigned());
                let start = board.places.get(&partition).map(|place| place.start);
                if start.is_some() && start == asked.get(&partition).copied() {
                    match take(&mut board, &partition, data, ticket) {
                        Ok(()) => {}
                        Err(Miss::Final(error)) => board.fail(partition, error),
                        Err(miss) => {
                            tracing::debug!("fetching again: {}", miss.into_error());
                            board.leaders.remove(&partition);
                        }
                    }
                }
            }
        }
        let (has_lost, has_brought) =
            (board.leaders.len() < known.0, board.arrivals.len() > known.1);
        drop(board);
        if has_lost {
            self.shared.changed.notify_all();
        }
        if has_brought {
            self.stirred_at = Instant::now();
            self.shared.arrived.notify_all();
        }
    }
}

fn request(
    shared: &Shared,
    board: &Board,
    address: &Address,
    wait: Duration,
) -> (Asked, FetchRequest) {
    let mut led: Vec<_> = board.led_by(address).collect();
    led.sort_by_key(|(_, place, _)| place.served);
    // Where a partition stands is news even if it has no records.
    let is_owed = led.is_empty() || led.iter().any(|(_, place, _)| place.is_at_end.is_none());
    let of_topic = |same: &[(&Partition, &Place, &Leader)]| {
        let partitions = same.iter().map(|((_, number), place, leader)| {
            FetchPartition::default()
                .with_partition(number.cast_signed())
                .with_current_leader_epoch(leader.epoch)
                .with_fetch_offset(place.offset)
                .with_partition_max_bytes(shared.access.partition_fetch_bytes)
        });
        FetchTopic::default()
            .with_topic(topic_name(&same[0].0.0))
            .with_partitions(partitions.collect())
    };
    let (total, brokers) = (shared.access.fetch_bytes, board.fetchers.len().max(1) as i32);
    let request = FetchRequest::default()
        .with_max_wait_ms(if is_owed { 0 } else { wait.as_millis() as i32 })
        .with_min_bytes(1)
        .with_max_bytes((total / brokers).max(SMALLEST_FETCH_BYTES).min(total))
        .with_isolation_level(READ_COMMITTED)
        .with_topics(led.chunk_by(|one, other| one.0.0 == other.0.0).map(of_topic).collect());
    (led.iter().map(|(partition, place, _)| ((*partition).clone(), place.start)).collect(), request)
}

/// Moves a partition's place past `data`, and passes that on if it holds any news.
fn take(
    board: &mut Board,
    partition: &Partition,
    data: PartitionData,
    ticket: &Arc<Ticket>,
) -> Result<(), Miss> {
    let (topic, number) = partition;
    let Some(place) = board.places.get_mut(partition) else { return Ok(()) };
    if data.error_code == ResponseError::OffsetOutOfRange.code() {
        return Err(Miss::Final(Error::OutOfRange { topic: topic.clone(), partition: *number }));
    }
    let doing = || format!("reading partition {number} of {topic:?} at offset {}", place.offset);
    if let Err(miss) = Miss::check(data.error_code, doing) {
        if let Miss::Passing(cause) = &miss {
            place.note_trouble(cause);
        }
        return Err(miss);
    }
    let aborts = data.aborted_transactions.iter().flatten();
    let aborts = aborts.map(|aborted| (aborted.first_offset, aborted.producer_id.0)).collect();
    let (chunk, end) = Chunk::new(data.records.unwrap_or_default(), place.offset, aborts)
        .map_err(|damage| Miss::Final(unreadable(partition, place.offset, &damage)))?;
    let readable =
        if data.last_stable_offset < 0 { data.high_watermark } else { data.last_stable_offset };
    let (has_moved, reaches_end) = (end > place.offset, end >= readable);
    let was_at_end = place.is_at_end.replace(reaches_end) == Some(true);
    (place.offset, place.trouble) = (end, None);
    if has_moved {
        board.serial += 1;
        place.served = board.serial;
    }
    if has_moved || (reaches_end && !was_at_end) {
        let arrival = Arrival { chunk, reaches_end, _ticket: ticket.clone() };
        board.arrivals.push_back((partition.clone(), Ok(arrival)));
    }
    board.ends.insert(partition.clone(), data.high_watermark);
    Ok(())
}
