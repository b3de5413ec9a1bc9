//! A worker's thread: it polls the worker for a request, carries that out, and polls again.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use brooklet_kafka::{Cluster, Rebalanced, lock};
use brooklet_record::batch::Batch;

use super::clients::Clients;
use super::helpers::Helpers;
use super::job::Job;
use super::lookups::{self, Lookups};
use super::shared::{Mailbox, Shared};
use super::store;
use crate::core::protocol::{Channel, Event, Loaded, Now, Query, Request, TimeSlice};
use crate::core::{Worker, WorkerError};

/// How long a worker that is leaving tries to end its transaction, which else has to time out.
const PARTING: Duration = Duration::from_secs(3);
const ABORT_PATIENCE: Duration = Duration::from_secs(20);

struct Driver<'a> {
    index: usize,
    shared: &'a Shared,
    mailbox: &'a Mailbox,
    /// With the serial of the directions that the worker has been given.
    job: (Arc<Job>, u64),
    began: Instant,
    worker: Worker,
    clients: Option<Clients>,
    helpers: Helpers,
    lookups: Lookups,
}

/// Runs until the mailbox says to stop.
pub(super) fn run(index: usize, shared: &Shared, mailbox: &Mailbox) -> std::io::Result<()> {
    let (job, directions) = lock(&shared.desired).clone();
    let pipeline = job.revision.plan.pipeline.name.clone();
    let _span = tracing::info_span!("worker", pipeline, index).entered();
    let lookups = Lookups::start(job.cluster.clone(), job.revision.layout.group())?;
    let serial = directions.serial;
    let worker = Worker::new(job.node_id.clone(), job.cluster.is_embedded(), directions);
    let (helpers, job, began) = (Helpers::new(job.clone()), (job, serial), Instant::now());
    let mut driver =
        Driver { index, shared, mailbox, job, began, worker, clients: None, helpers, lookups };
    loop {
        match catch_unwind(AssertUnwindSafe(|| driver.step())) {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(_) => driver.tell(Event::Panicked),
        }
    }
}

fn connected(clients: &mut Option<Clients>) -> &mut Clients {
    clients.as_mut().expect("a worker connects before it asks for anything else")
}

impl Driver<'_> {
    fn now(&self) -> Now {
        Now { wall: brooklet_kafka::now(), uptime: self.began.elapsed() }
    }

    fn tell(&mut self, event: Event) {
        self.worker.handle(event, self.now());
    }

    /// False once the worker has ended.
    fn step(&mut self) -> bool {
        let news = Some(lock(&self.shared.desired)).filter(|it| it.1.serial != self.job.1);
        if let Some((job, directions)) = news.map(|desired| desired.clone()) {
            self.job = (job, directions.serial);
            self.tell(Event::Directed(directions));
        }
        if self.mailbox.should_stop.load(Ordering::Relaxed) {
            self.tell(Event::Stop);
        }
        while let Ok((id, answer)) = self.lookups.answers.try_recv() {
            self.tell(Event::Answered(id, answer));
        }
        let request = self.worker.poll(self.now());
        let goes_on = !matches!(request, Request::Exit);
        let writes = matches!(request, Request::Produce | Request::Flush);
        let outcome = self.carry_out(request);
        let throttle =
            self.clients.as_ref().filter(|_| writes).map(|it| it.producer.throttled_for());
        if let Some(wait) = throttle.filter(|wait| !wait.is_zero()) {
            self.tell(Event::Throttled(wait));
        }
        outcome.unwrap_or_else(|error| self.tell(Event::Failed(error)));
        goes_on
    }

    /// For what may fail without harm, and so is not worth waiting for.
    fn in_background(
        &self,
        act: impl FnOnce(&Cluster) -> brooklet_kafka::Result<()> + Send + 'static,
    ) {
        let cluster = self.job.0.cluster.clone();
        let act = move || act(&cluster).unwrap_or_else(|error| tracing::debug!("{error}"));
        drop(std::thread::Builder::new().name("upkeep".into()).spawn(act));
    }

    fn carry_out(&mut self, request: Request) -> Result<(), WorkerError> {
        let (job, now) = (self.job.0.clone(), self.now());
        let clients = &mut self.clients;
        match request {
            Request::Connect(timeout) => {
                let clients = clients.insert(Clients::connect(&job, self.index, timeout)?);
                self.lookups.set_waker(Some(clients.reader(Channel::Inputs)?.waker()));
            }
            Request::LimitProducer { batch_bytes, timeout } => {
                let producer = &mut connected(clients).producer;
                producer.limit_batches(batch_bytes);
                producer.set_timeout(timeout);
                producer.abort(ABORT_PATIENCE)?;
            }
            Request::Disconnect => {
                lock(&self.mailbox.published).running.clear();
                lock(&self.mailbox.looks).clear();
                self.lookups.set_waker(None);
                self.helpers = Helpers::new(job);
                clients.take().into_iter().for_each(|mut it| drop(it.producer.abort(PARTING)));
            }
            Request::Load => {
                let functions = (job.functions)().map_err(WorkerError::Fatal)?;
                let (revision, names) = (job.revision.clone(), job.revision.named_topics());
                let query = Query { topics: names.clone(), configs: names, ..Query::default() };
                let topics = lookups::answer(&job.cluster, &revision.layout.group(), &query)?;
                lock(&self.mailbox.looks).clear();
                self.helpers = Helpers::new(job);
                self.tell(Event::Loaded(Loaded { revision, functions, topics }));
            }
            Request::CheckHealth => {
                let disk_has_room = job.stores.has_room();
                let trouble = clients.as_mut().and_then(Clients::trouble);
                let reads_are_throttled =
                    clients.as_ref().is_some_and(Clients::reads_are_throttled);
                self.tell(Event::Health { disk_has_room, trouble, reads_are_throttled });
            }
            Request::PollGroup => {
                for change in connected(clients).member.poll()? {
                    self.tell(match change {
                        Rebalanced::Assigned(changelogs) => Event::Assigned(changelogs),
                        Rebalanced::Revoked(changelogs) => Event::Revoked(changelogs),
                    });
                }
            }
            Request::OpenStore(changelog) => {
                let store = store::open(&job.stores, &changelog)?;
                self.tell(Event::StoreOpened(changelog, store));
            }
            Request::StartFetching(channel, starts) => {
                connected(clients).reader(channel)?.start(&starts)
            }
            Request::StopFetching(channel, unread) => {
                connected(clients).reader(channel)?.stop(&unread)
            }
            Request::Read(channel, wait) => {
                let clients = connected(clients);
                let (event, has_more) = clients.read(channel, wait)?;
                if channel == Channel::Inputs && !has_more {
                    self.helpers.note_caught_up();
                    clients.work_with(&self.helpers.crew);
                }
                self.tell(event);
            }
            Request::Work { until } => {
                self.helpers.review();
                connected(clients).work_with(&self.helpers.crew);
                let is_over = || self.began.elapsed() >= until;
                let observe = |step: &str, batch: &Batch| self.shared.taps.offer(step, batch);
                self.worker.work(&TimeSlice {
                    now: now.wall,
                    is_over: &is_over,
                    observe: &observe,
                    width: self.helpers.crew.width(),
                    take_turns: &|turns, own| self.helpers.take_turns(turns, own),
                })?;
            }
            Request::Produce => {
                let producer = &mut connected(clients).producer;
                self.worker.produce(now, &mut |topic, partition, time, row| {
                    Ok(producer.send(topic, partition, time.0, row)?)
                })?;
            }
            Request::Flush => {
                let producer = &mut connected(clients).producer;
                producer.flush()?;
                let ends = producer.written_to();
                self.tell(Event::Flushed(ends));
            }
            Request::SendOffsets(offsets) => connected(clients).send_offsets(&offsets)?,
            Request::Commit => connected(clients).producer.commit()?,
            Request::Abort => connected(clients).producer.abort(ABORT_PATIENCE)?,
            Request::Ask(id, query) => self.lookups.ask(id, query),
            Request::AskAndWait(id, query) => {
                let answer = lookups::answer(&job.cluster, &job.revision.layout.group(), &query);
                self.tell(Event::Answered(id, answer));
            }
            Request::Purge(before) => self.in_background(move |cluster| cluster.purge(&before)),
            Request::LiftRetention(topic) => {
                self.in_background(move |cluster| cluster.lift_default_retention(&topic))
            }
            Request::ServeProbes => {
                let looks = std::mem::take(&mut *lock(&self.mailbox.looks));
                for (id, look) in looks {
                    if let Some((task, state)) = self.worker.task(id) {
                        // It changes nothing, so its panic need cost only its own answer.
                        drop(catch_unwind(AssertUnwindSafe(|| look(task, state))));
                    }
                }
            }
            Request::Publish(published) => *lock(&self.mailbox.published) = *published,
            Request::Sleep(wait) => {
                if let Ok((id, answer)) = self.lookups.answers.recv_timeout(wait) {
                    self.tell(Event::Answered(id, answer));
                }
            }
            Request::Exit => {}
        }
        Ok(())
    }
}
