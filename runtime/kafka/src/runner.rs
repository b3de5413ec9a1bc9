//! One node's workers for one pipeline.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::link::{Common, Directions, Link, Tally};
use crate::{Job, Orders, Probe, Report, lock, worker};

/// Guests run on a worker's stack, and overflowing it would abort the process.
const WORKER_STACK_BYTES: usize = 8 << 20;

/// A worker is added once the lag has been more than this much work, for [`BEHIND_FOR`].
const BEHIND_SECONDS: f64 = 20.0;
const BEHIND_FOR: Duration = Duration::from_secs(10);
/// One is retired after this long without lag, for its clients cost threads and connections.
const CAUGHT_UP_FOR: Duration = Duration::from_secs(600);

struct Worker {
    link: Arc<Link>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    fn start(common: &Arc<Common>, index: usize) -> Worker {
        let link = Arc::new(Link::new(common.clone()));
        lock(&link.report).revision = link.directions().job.revision;
        let shared = link.clone();
        let builder = thread::Builder::new().name("worker".into()).stack_size(WORKER_STACK_BYTES);
        let thread = builder.spawn(move || worker::run(index, &shared));
        let thread = thread.map_err(|error| {
            lock(&link.report).failure = Some(format!("a worker could not be started: {error}"))
        });
        Worker { link, thread: thread.ok() }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.link.ask_to_stop();
        // A worker reports its own panic.
        drop(self.thread.take().map(JoinHandle::join));
    }
}

/// Dropping it stops the workers, as [`Runner::stop`] does.
pub struct Runner {
    crew: Arc<Crew>,
    manager: Option<JoinHandle<()>>,
}

pub(crate) struct Crew {
    pub(crate) common: Arc<Common>,
    workers: Mutex<Vec<Worker>>,
    stop: AtomicBool,
}

impl Runner {
    pub fn start(job: Job, orders: Orders) -> Runner {
        // The embedded broker takes a whole session timeout to rebalance.
        let most = if job.cluster.embedded_broker().is_some() { 1 } else { job.max_workers };
        let directions =
            Directions { job: Arc::new(job), orders: Arc::new(orders), attempt: 0, serial: 1 };
        let (taps, tally) = Default::default();
        let common = Arc::new(Common { directions: Mutex::new(directions), taps, tally });
        let workers = Mutex::new(vec![Worker::start(&common, 0)]);
        let crew = Arc::new(Crew { common, workers, stop: AtomicBool::new(false) });
        let managed = crew.clone();
        let manager = (most > 1).then(|| {
            thread::Builder::new().name("crew".into()).spawn(move || managed.manage(most)).ok()
        });
        Runner { crew, manager: manager.flatten() }
    }

    /// Has each worker switch to `job` between two transactions, keeping its tasks and their
    /// state. The job must have the same layout. Failed workers try again.
    pub fn revise(&self, job: Job) {
        lock(&self.crew.common.directions).job = Arc::new(job);
        self.retry();
    }

    pub fn order(&self, orders: Orders) {
        let mut directions = lock(&self.crew.common.directions);
        if *directions.orders != orders {
            directions.orders = Arc::new(orders);
            directions.serial += 1;
        }
    }

    /// Has failed workers try again. From now on a report has only failures that are new.
    pub fn retry(&self) {
        let workers = lock(&self.crew.workers);
        for worker in workers.iter().filter(|worker| worker.thread.is_some()) {
            let mut report = lock(&worker.link.report);
            if report.failure.is_some() {
                *report = Report { revision: report.revision, ..Report::default() };
            }
        }
        let mut directions = lock(&self.crew.common.directions);
        directions.attempt += 1;
        directions.serial += 1;
    }

    pub fn report(&self) -> Report {
        self.crew.report()
    }

    pub fn probe(&self) -> Probe {
        Probe(self.crew.clone())
    }

    /// Commits what is done, leaves the group, and waits for the workers to end.
    pub fn stop(self) {
        drop(self);
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.crew.stop.store(true, Ordering::Relaxed);
        if let Some(manager) = self.manager.take() {
            manager.thread().unpark();
            drop(manager.join());
        }
        let workers = std::mem::take(&mut *lock(&self.crew.workers));
        workers.iter().for_each(|worker| worker.link.ask_to_stop());
    }
}

impl Crew {
    pub(crate) fn links(&self) -> Vec<Arc<Link>> {
        lock(&self.workers).iter().map(|worker| worker.link.clone()).collect()
    }

    fn report(&self) -> Report {
        let (links, serial) = (self.links(), lock(&self.common.directions).serial);
        let settled = links.iter().all(|link| link.reported.load(Ordering::Acquire) == serial);
        let Tally { counters, dead_letters } = *lock(&self.common.tally);
        let reports = links.iter().map(|link| lock(&link.report).clone());
        let all = reports.reduce(Report::and).unwrap_or_default();
        Report { settled, committed_here: counters, dead_letters_here: dead_letters, ..all }
    }

    /// Adds workers while the pipeline stays behind, and retires them when it no longer is.
    fn manage(&self, most: usize) {
        let (mut keeping_up_at, mut behind_at) = (Instant::now(), Instant::now());
        while !self.stop.load(Ordering::Relaxed) {
            thread::park_timeout(Duration::from_secs(2));
            let Report { failure, paused, tasks, .. } = self.report();
            let lag: u64 = tasks.iter().map(|task| task.lag).sum();
            let rate: f64 = tasks.iter().map(|task| task.read_per_second).sum();
            let is_working = failure.is_none()
                && !paused
                && tasks.iter().all(|task| task.restore_remaining.is_none());
            let is_behind = is_working
                && lag as f64 > rate * BEHIND_SECONDS
                && tasks.iter().any(|task| task.lag_seconds > BEHIND_FOR.as_secs_f64());
            *(if is_behind { &mut behind_at } else { &mut keeping_up_at }) = Instant::now();

            let mut workers = lock(&self.workers);
            if keeping_up_at.elapsed() > BEHIND_FOR && workers.len() < most.min(tasks.len()) {
                let worker = Worker::start(&self.common, workers.len());
                workers.push(worker);
                keeping_up_at = Instant::now();
            } else if behind_at.elapsed() > CAUGHT_UP_FOR && workers.len() > 1 {
                let retired = workers.pop();
                drop(workers);
                drop(retired);
                behind_at = Instant::now();
            }
        }
    }
}
