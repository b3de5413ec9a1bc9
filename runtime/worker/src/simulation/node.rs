//! A node with one worker, whose requests it carries out on the model.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use brooklet_engine::function::Function;
use brooklet_kafka::{Error, Partition, Position};
use brooklet_record::Record;

use super::disk::{Disk, ModelStore};
use super::functions::Ids;
use super::kafka::{Flaw, Kafka};
use super::log::Fate;
use crate::core::protocol::{
    Answer, Channel, Directions, Event, Loaded, Now, Published, Purpose, Query, QueryId, Request,
    TimeSlice,
};
use crate::core::{Worker, WorkerError};

const MILLISECOND: Duration = Duration::from_millis(1);
/// How often a worker that waits for records is looked after.
const FETCH_DELAY: Duration = Duration::from_millis(60);

#[derive(Default)]
pub(super) struct Node {
    pub(super) ready_at: Duration,
    /// How many offsets a fetch of each partition number gives. With these, each piece of work
    /// takes its time too.
    pub(super) fetch_sizes: Vec<i64>,
    pub(super) peak_entries: Arc<AtomicUsize>,
    pub(super) published: Published,
    disk: BTreeMap<Partition, Disk>,
    /// Its transactional id goes with its disk.
    transaction: Option<usize>,
    process: Option<(Worker, Clients)>,
}

struct Clients {
    began: Duration,
    directions: Directions,
    member: u64,
    /// The group's generation as of its last poll.
    generation: u64,
    owned: BTreeSet<Partition>,
    /// Each with its next offset, and the high watermark at which it was last seen at its end.
    fetching: BTreeMap<(Channel, Partition), (i64, Option<i64>)>,
    unsent: Vec<(Partition, Record)>,
    timeout: Duration,
    answers: Vec<(Duration, QueryId, Result<Answer, Error>)>,
}

fn failure(kind: fn(String) -> Error, cause: &str) -> WorkerError {
    kind(cause.into()).into()
}

/// Half of the time the worker has a crew, whose turns end in some other order.
fn work(
    worker: &mut Worker,
    now: Now,
    is_over: &(dyn Fn() -> bool + Sync),
    random: &mut fastrand::Rng,
) -> Result<(), WorkerError> {
    worker.work(&TimeSlice {
        now: now.wall,
        is_over,
        observe: &|_, _| {},
        width: if random.bool() { 1 } else { 4 },
        take_turns: &|turns, own| turns.into_iter().rev().for_each(|turn| turn(own)),
    })
}

impl Node {
    pub(super) fn crash(&mut self, kafka: &mut Kafka) {
        kafka.note("crash");
        (self.process, self.ready_at) = (None, kafka.now + kafka.millis_below(3000));
        if kafka.fault(400) {
            (self.disk, self.transaction) = Default::default();
        }
    }

    pub(super) fn freeze(&mut self, kafka: &mut Kafka) {
        kafka.note("freeze");
        self.ready_at = self.ready_at.max(kafka.now + kafka.millis_below(14_000));
    }

    /// Carries out one request. Fails only as a pipeline would.
    pub(super) fn step(&mut self, kafka: &mut Kafka) -> Result<(), String> {
        let (mut worker, mut clients) = self.process.take().unwrap_or_else(|| start(kafka));
        let now = Now { wall: kafka.wall(), uptime: kafka.now - clients.began };
        clients.beat(kafka.now, kafka);
        // A node may take a while over a new revision.
        if clients.directions.serial != kafka.directions.serial && !kafka.fault(985) {
            let [own, wanted] =
                [&clients.directions, &kafka.directions].map(|it| &it.revision.layout);
            if own.generation() != wanted.generation() {
                // The next step begins a worker of that generation.
                return Ok(());
            }
            clients.directions = kafka.directions.clone();
            worker.handle(Event::Directed(kafka.directions.clone()), now);
        }
        for (_, id, answer) in clients.answers.extract_if(.., |(due, ..)| *due <= kafka.now) {
            worker.handle(Event::Answered(id, answer), now);
        }
        let request = worker.poll(now);
        if let Request::Publish(published) = &request {
            self.published = Published::clone(published);
            published.report.failure.clone().map_or(Ok(()), Err)?;
            if published.report.notices.iter().any(|notice| notice.contains("to load revision")) {
                kafka.note("wait for a revision");
            }
        }
        let is_risky =
            matches!(request, Request::Produce | Request::Flush | Request::SendOffsets(_));
        self.ready_at = kafka.now + MILLISECOND;
        let events = self.carry_out(request, (&mut worker, &mut clients), kafka, now);
        events
            .unwrap_or_else(|it| vec![Event::Failed(it)])
            .into_iter()
            .for_each(|it| worker.handle(it, now));
        self.process = Some((worker, clients));
        if is_risky && kafka.fault(8) {
            self.freeze(kafka);
        } else if is_risky && kafka.fault(3) {
            self.crash(kafka);
        }
        Ok(())
    }

    fn carry_out(
        &mut self,
        request: Request,
        (worker, clients): (&mut Worker, &mut Clients),
        kafka: &mut Kafka,
        now: Now,
    ) -> Result<Vec<Event>, WorkerError> {
        if let Request::Connect(timeout) | Request::LimitProducer { timeout, .. } = request {
            clients.timeout = timeout;
        }
        match request {
            Request::Connect(_) | Request::Disconnect | Request::Abort => {
                self.transaction
                    .take()
                    .into_iter()
                    .for_each(|it| kafka.end_transaction(it, Fate::Aborted));
                clients.unsent.clear();
                if matches!(request, Request::Abort) {
                    kafka.note("abort");
                } else {
                    kafka.group(&clients.directions).remove(std::mem::take(&mut clients.member));
                    (clients.owned, clients.fetching) = Default::default();
                }
            }
            Request::Load => {
                let revision = clients.directions.revision.clone();
                let function =
                    |_| Box::new(Ids { is_fixed: revision.number > 1 }) as Box<dyn Function>;
                let functions = revision.plan.functions.iter().map(function).collect();
                let query = Query { topics: revision.named_topics(), ..Query::default() };
                let topics = kafka.answer(&query, &clients.directions);
                return Ok(vec![Event::Loaded(Loaded { revision, functions, topics })]);
            }
            Request::CheckHealth => {
                return Ok(vec![Event::Health {
                    disk_has_room: !kafka.fault(5),
                    trouble: None,
                    reads_are_throttled: false,
                }]);
            }
            Request::PollGroup => return Ok(clients.poll_group(kafka)),
            Request::OpenStore(changelog) => {
                let (disk, peak) =
                    (self.disk.entry(changelog.clone()).or_default(), self.peak_entries.clone());
                let store =
                    ModelStore::open(disk.clone(), kafka.flaw != Some(Flaw::NoRollBack), peak);
                return Ok(vec![Event::StoreOpened(changelog, Box::new(store))]);
            }
            Request::StartFetching(channel, starts) => {
                for (partition, Position { offset, .. }) in starts {
                    if channel == Channel::DeadLetters {
                        kafka.note("redrive");
                    } else if partition.0.ends_with(".changelog")
                        && (1..kafka.log.end(&partition)).contains(&offset)
                    {
                        kafka.note("restore of a tail");
                    }
                    clients.fetching.insert((channel, partition), (offset, None));
                }
            }
            Request::StopFetching(channel, unread) => {
                clients
                    .fetching
                    .retain(|(of, partition), _| *of != channel || !unread.contains(partition));
            }
            Request::Read(channel, wait) => {
                return Ok(vec![self.read(channel, wait, clients, kafka)]);
            }
            Request::Work { .. } if !self.fetch_sizes.is_empty() => {
                work(worker, now, &|| true, &mut kafka.random)?;
                self.ready_at += FETCH_DELAY / 4;
            }
            Request::Work { .. } => {
                let pieces = if kafka.fault(300) { kafka.random.u32(..4) } else { u32::MAX };
                let asked = AtomicU32::new(0);
                work(worker, now, &|| asked.fetch_add(1, Relaxed) >= pieces, &mut kafka.random)?;
                let is_used_up = asked.into_inner() >= pieces;
                self.ready_at += if is_used_up { kafka.millis_below(900) } else { MILLISECOND };
            }
            Request::Produce => {
                worker.produce(now, &mut |topic, partition, _, row| {
                    clients
                        .unsent
                        .push(((topic.into(), partition.unwrap_or(0)), Record::from_row(row)));
                    Ok(())
                })?;
                if self.transaction.is_none() {
                    kafka.transactions.insert(
                        *self.transaction.insert(kafka.log.begin()),
                        kafka.now + clients.timeout,
                    );
                }
                let early =
                    if kafka.fault(300) { kafka.random.usize(..=clients.unsent.len()) } else { 0 };
                self.deliver(early, clients, kafka)?;
            }
            Request::Flush => {
                let bytes: usize = clients.unsent.iter().map(|(_, it)| it.row().bytes()).sum();
                if let Some(rate) = kafka.written_bytes_a_second {
                    self.ready_at +=
                        Duration::from_millis(1000 * bytes as u64 / rate).min(clients.timeout);
                    // Heartbeats have a thread of their own.
                    clients.beat(self.ready_at, kafka);
                }
                self.deliver(clients.unsent.len(), clients, kafka)?;
                let ends = self.transaction.map(|it| kafka.log.written_to(it));
                return Ok(vec![Event::Flushed(ends.unwrap_or_default())]);
            }
            Request::SendOffsets(offsets) => {
                self.deliver(0, clients, kafka)?;
                clients.check_membership(kafka)?;
                kafka
                    .group(&clients.directions)
                    .pending
                    .extend(self.transaction.map(|it| (it, offsets)));
            }
            Request::Commit => self.commit(clients, kafka)?,
            Request::Ask(id, query) | Request::AskAndWait(id, query) if kafka.fault(20) => {
                drop(query);
                return Ok(vec![Event::Answered(id, Err(Error::Unavailable("timed out".into())))]);
            }
            Request::Ask(id, query) => {
                let delay = if kafka.fault(100) { kafka.millis_below(3000) } else { MILLISECOND };
                let mut answer = kafka.answer(&query, &clients.directions);
                if id.0 == Purpose::Restore && kafka.fault(200) {
                    kafka.note("deposed leader");
                    for (changelog, end) in &mut answer.ends {
                        *end = kafka.log.earlier_end(changelog, &mut kafka.random);
                    }
                }
                clients.answers.push((kafka.now + delay, id, Ok(answer)));
            }
            Request::AskAndWait(id, query) => {
                return Ok(vec![Event::Answered(
                    id,
                    Ok(kafka.answer(&query, &clients.directions)),
                )]);
            }
            Request::Sleep(wait) => self.ready_at += wait,
            Request::LimitProducer { .. }
            | Request::LiftRetention(_)
            | Request::Purge(_)
            | Request::ServeProbes
            | Request::Publish(_)
            | Request::Exit => self.ready_at = kafka.now,
        }
        Ok(Vec::new())
    }

    /// Fetches a little from some of the partitions, or waits.
    fn read(
        &mut self,
        channel: Channel,
        wait: Duration,
        clients: &mut Clients,
        kafka: &mut Kafka,
    ) -> Event {
        let mut runs = Vec::new();
        for ((of, partition), (offset, seen_end)) in &mut clients.fetching {
            if *of != channel || !kafka.has(partition) || kafka.fault(200) {
                continue;
            }
            let any = if kafka.fault(500) { kafka.random.i64(1..8) } else { 1000 };
            let size = self.fetch_sizes.get(partition.1 as usize).filter(|_| &*partition.0 == "in");
            let run = kafka.log.fetch(partition, *offset, size.copied().unwrap_or(any));
            let end = run.reaches_end.then_some(run.high_watermark);
            if std::mem::replace(seen_end, end) != end || run.next.offset > *offset {
                *offset = run.next.offset;
                runs.push(run);
            }
        }
        let is_answered = clients.answers.iter().any(|(due, ..)| *due <= self.ready_at);
        if (runs.is_empty() && !is_answered) || !self.fetch_sizes.is_empty() {
            self.ready_at += wait.min(FETCH_DELAY);
        }
        Event::Fetched(channel, runs)
    }

    /// Gets so many records into the log, unless the transaction has timed out.
    fn deliver(
        &mut self,
        records: usize,
        clients: &mut Clients,
        kafka: &mut Kafka,
    ) -> Result<(), WorkerError> {
        if kafka.is_read_only {
            return Err(failure(Error::Unavailable, "not enough replicas"));
        }
        if self.transaction.is_none_or(|it| kafka.log.fate(it) != Fate::Open) {
            return Err(failure(Error::Unavailable, "the transaction has timed out"));
        }
        clients
            .unsent
            .drain(..records)
            .for_each(|(to, record)| kafka.log.append(to, self.transaction, record));
        Ok(())
    }

    fn commit(&mut self, clients: &mut Clients, kafka: &mut Kafka) -> Result<(), WorkerError> {
        self.deliver(clients.unsent.len(), clients, kafka)?;
        self.ready_at += kafka.millis_below(20);
        let is_in_doubt = kafka.fault(15);
        if !is_in_doubt || kafka.random.bool() {
            self.transaction
                .take()
                .into_iter()
                .for_each(|it| kafka.end_transaction(it, Fate::Committed));
        }
        if is_in_doubt {
            kafka.note("commit in doubt");
            return Err(failure(
                if kafka.random.bool() { Error::Fenced } else { Error::Unavailable },
                "timed out",
            ));
        }
        Ok(())
    }
}

fn start(kafka: &Kafka) -> (Worker, Clients) {
    let (member, generation, owned, fetching, unsent, timeout, answers) = Default::default();
    let (began, directions) = (kafka.now, kafka.directions.clone());
    let worker = Worker::new("node".into(), false, directions.clone());
    (
        worker,
        Clients {
            began,
            directions,
            member,
            generation,
            owned,
            fetching,
            unsent,
            timeout,
            answers,
        },
    )
}

impl Clients {
    fn beat(&self, at: Duration, kafka: &mut Kafka) {
        kafka.group(&self.directions).members.entry(self.member).and_modify(|last| *last = at);
    }

    fn poll_group(&mut self, kafka: &mut Kafka) -> Vec<Event> {
        let (mut lost, now, group) = (Vec::new(), kafka.now, kafka.group(&self.directions));
        if !group.members.contains_key(&self.member) {
            lost.extend(std::mem::take(&mut self.owned));
            self.member = group.join(now);
        }
        let [revoked, assigned] = group.rebalance(self.member);
        self.generation = group.generation;
        revoked.iter().for_each(|_| kafka.note("hand-over"));
        self.owned.retain(|partition| !revoked.contains(partition));
        self.owned.extend(assigned.iter().cloned());
        lost.extend(revoked);
        let lost = (!lost.is_empty()).then_some(Event::Revoked(lost));
        lost.into_iter().chain([Event::Assigned(assigned)]).collect()
    }

    fn check_membership(&self, kafka: &mut Kafka) -> Result<(), WorkerError> {
        if kafka.flaw != Some(Flaw::NoFencing) {
            let group = kafka.group(&self.directions);
            if !group.members.contains_key(&self.member) {
                kafka.note("stale owner fenced");
                return Err(failure(Error::Fenced, "unknown member"));
            }
            if group.generation != self.generation {
                return Err(failure(Error::Fenced, "illegal generation"));
            }
        }
        if kafka.fault(30) {
            Err(failure(Error::Fenced, "a rebalance is under way"))
        } else {
            Ok(())
        }
    }
}

/// Lets the nodes run until `end`, each when it is ready.
pub(super) fn run_until(
    end: Duration,
    nodes: &mut [Node],
    kafka: &mut Kafka,
) -> Result<(), String> {
    while let Some(node) =
        nodes.iter_mut().filter(|it| it.ready_at < end).min_by_key(|it| it.ready_at)
    {
        kafka.pass_to(node.ready_at.max(kafka.now));
        node.step(kafka).map_err(|cause| format!("the pipeline failed: {cause}"))?;
    }
    kafka.pass_to(end);
    Ok(())
}
