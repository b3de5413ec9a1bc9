//! One node's workers for one pipeline.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use brooklet_engine::function::Function;
use brooklet_engine::plan::Plan;
use brooklet_store::Stores;

use crate::{Cluster, Layout, Report, lock, worker};

/// Guests run on a worker's stack, and overflowing it would abort the process.
const WORKER_STACK_BYTES: usize = 8 << 20;

/// A worker is added once the lag has been more than this much work, for [`BEHIND_FOR`].
const BEHIND_SECONDS: f64 = 20.0;
const BEHIND_FOR: Duration = Duration::from_secs(10);
/// One is retired after this long without lag, for its clients cost threads and connections.
const CAUGHT_UP_FOR: Duration = Duration::from_secs(600);

/// Makes one instance of each of a plan's functions.
pub type Functions = Arc<dyn Fn() -> Result<Vec<Box<dyn Function>>, String> + Send + Sync>;

/// One revision of a pipeline, and where to run it.
pub struct Job {
    pub cluster: Cluster,
    pub plan: Arc<Plan>,
    pub layout: Layout,
    pub revision: u64,
    /// Stable for a data directory, so that a restart at once ends the transactions of a crash.
    pub node_id: String,
    pub stores: Stores,
    pub max_workers: usize,
    pub functions: Functions,
}

/// What a worker and its runner share.
#[derive(Default)]
pub(crate) struct Link {
    stop: AtomicBool,
    pub(crate) report: Mutex<Report>,
}

impl Link {
    pub(crate) fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}

struct Worker {
    link: Arc<Link>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    fn start(job: &Arc<Job>, index: usize) -> Worker {
        let link = Arc::new(Link::default());
        let (job, shared) = (job.clone(), link.clone());
        let builder = thread::Builder::new().name("worker".into()).stack_size(WORKER_STACK_BYTES);
        let thread = builder.spawn(move || worker::run(&job, index, &shared));
        let thread = thread.map_err(|error| {
            lock(&link.report).failure = Some(format!("a worker could not be started: {error}"))
        });
        Worker { link, thread: thread.ok() }
    }

    fn ask_to_stop(&self) {
        self.link.stop.store(true, Ordering::Relaxed);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.ask_to_stop();
        // A worker reports its own panic.
        drop(self.thread.take().map(JoinHandle::join));
    }
}

/// Dropping it stops the workers, as [`Runner::stop`] does.
pub struct Runner {
    crew: Arc<Crew>,
    manager: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Crew {
    workers: Mutex<Vec<Worker>>,
    stop: AtomicBool,
}

impl Runner {
    pub fn start(job: Job) -> Runner {
        let (job, crew) = (Arc::new(job), Arc::new(Crew::default()));
        lock(&crew.workers).push(Worker::start(&job, 0));
        // The embedded broker takes a whole session timeout to rebalance.
        let most = if job.cluster.embedded_broker().is_some() { 1 } else { job.max_workers };
        let managed = crew.clone();
        let manager = (most > 1).then(|| {
            thread::Builder::new().name("crew".into()).spawn(move || managed.manage(&job)).ok()
        });
        Runner { crew, manager: manager.flatten() }
    }

    pub fn report(&self) -> Report {
        self.crew.report()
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
        workers.iter().for_each(Worker::ask_to_stop);
    }
}

impl Crew {
    fn report(&self) -> Report {
        let mut all = Report::default();
        for worker in lock(&self.workers).iter() {
            let Report { failure, notices, tasks } = lock(&worker.link.report).clone();
            all.failure = all.failure.or(failure);
            all.notices.extend(notices);
            all.tasks.extend(tasks);
        }
        all.notices.sort_unstable();
        all.notices.dedup();
        all
    }

    /// Adds workers while the pipeline stays behind, and retires them when it no longer is.
    fn manage(&self, job: &Arc<Job>) {
        let (mut keeping_up_at, mut behind_at) = (Instant::now(), Instant::now());
        while !self.stop.load(Ordering::Relaxed) {
            thread::park_timeout(Duration::from_secs(2));
            let Report { failure, tasks, .. } = self.report();
            let lag: u64 = tasks.iter().map(|task| task.lag).sum();
            let rate: f64 = tasks.iter().map(|task| task.read_per_second).sum();
            let is_behind = rate > 0.0 && lag as f64 > rate * BEHIND_SECONDS;
            *(if is_behind { &mut behind_at } else { &mut keeping_up_at }) = Instant::now();

            let mut workers = lock(&self.workers);
            if failure.is_some() {
                workers.iter().for_each(Worker::ask_to_stop);
            } else if keeping_up_at.elapsed() > BEHIND_FOR
                && workers.len() < job.max_workers.min(tasks.len())
            {
                let worker = Worker::start(job, workers.len());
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
