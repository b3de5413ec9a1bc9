//! One node's workers for one pipeline.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use brooklet_crew::STACK_BYTES;
use brooklet_kafka::lock;

use super::job::Job;
use super::probe::Probe;
use super::shared::{Mailbox, Shared};
use crate::core::protocol::{Directions, Published};
use crate::core::{Scaling, Step};
use crate::{Orders, Report};

const SCALING_EVERY: Duration = Duration::from_secs(2);

/// Dropping it has the workers commit what is done and leave their group, and waits for that.
pub struct WorkerPool {
    shared: Arc<Shared>,
    /// The thread that adds and retires workers, which ends when the sender is dropped.
    scaler: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl WorkerPool {
    pub fn start(job: Job, orders: Orders) -> std::io::Result<WorkerPool> {
        // The embedded broker takes a whole session timeout to rebalance.
        let cores = if job.cluster.is_embedded() { 1 } else { job.cores.count() };
        let (revision, orders) = (job.revision.clone(), Arc::new(orders));
        let desired =
            Mutex::new((Arc::new(job), Directions { revision, orders, attempt: 0, serial: 1 }));
        let shared =
            Arc::new(Shared { desired, taps: Default::default(), workers: Mutex::default() });
        let ((stop, stopped), first, scaled) =
            (mpsc::channel(), start_worker(&shared, 0)?, shared.clone());
        let scaler = thread::Builder::new().name("scaler".into());
        let scaler = scaler.spawn(move || scale(&scaled, first, cores, &stopped))?;
        Ok(WorkerPool { shared, scaler: Some((stop, scaler)) })
    }

    /// Has each worker switch to `job` between two transactions, keeping its tasks and their
    /// state. The job must have the same layout. Failed workers try again.
    pub fn revise(&self, job: Job) {
        let (current, directions) = &mut *lock(&self.shared.desired);
        (directions.revision, *current) = (job.revision.clone(), Arc::new(job));
        (directions.attempt, directions.serial) = (directions.attempt + 1, directions.serial + 1);
    }

    pub fn order(&self, orders: Orders) {
        let (_, directions) = &mut *lock(&self.shared.desired);
        if *directions.orders != orders {
            (directions.orders, directions.serial) = (Arc::new(orders), directions.serial + 1);
        }
    }

    /// Has failed workers try again. From now on a report has only failures that are new.
    pub fn retry(&self) {
        let (_, directions) = &mut *lock(&self.shared.desired);
        (directions.attempt, directions.serial) = (directions.attempt + 1, directions.serial + 1);
    }

    pub fn report(&self) -> Report {
        report(&self.shared)
    }

    pub fn probe(&self) -> Probe {
        Probe(self.shared.clone())
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        if let Some((stop, scaler)) = self.scaler.take() {
            drop(stop);
            drop(scaler.join());
        }
    }
}

fn report(shared: &Shared) -> Report {
    let Directions { revision, attempt, serial, .. } = lock(&shared.desired).1.clone();
    let published =
        Vec::from_iter(lock(&shared.workers).iter().map(|it| lock(&it.published).clone()));
    let settled = published.iter().all(|it| it.serial == serial || it.has_retired);
    let now = brooklet_kafka::now();
    let current = published.into_iter().map(|published| {
        let stall = published.stall(now);
        let Published { report, attempt: tried, has_retired, .. } = published;
        let Report { committed_here, dead_letters_here, .. } = report;
        let totals = Report {
            committed_here,
            dead_letters_here,
            revision: revision.number,
            ..Report::default()
        };
        match report.failure {
            _ if has_retired => Report { paused: true, ..totals },
            Some(_) if tried != attempt => totals,
            _ => Report { stall, ..report },
        }
    });
    Report { settled, ..current.reduce(Report::and).unwrap_or_default() }
}

/// Stops the worker when it is dropped.
struct WorkerThread(Arc<Mailbox>, Option<JoinHandle<()>>);

impl Drop for WorkerThread {
    fn drop(&mut self) {
        self.0.should_stop.store(true, Ordering::Relaxed);
        drop(self.1.take().map(JoinHandle::join));
        lock(&self.0.published).has_retired = true;
    }
}

fn start_worker(shared: &Arc<Shared>, index: usize) -> std::io::Result<WorkerThread> {
    let mailbox = Arc::new(Mailbox::default());
    lock(&mailbox.published).report.revision = lock(&shared.desired).1.revision.number;
    let (of_pool, own) = (shared.clone(), mailbox.clone());
    let builder = thread::Builder::new().name("worker".into()).stack_size(STACK_BYTES);
    let thread = builder.spawn(move || {
        if let Err(error) = super::thread::run(index, &of_pool, &own) {
            lock(&own.published).report.failure =
                Some(format!("a worker could not start: {error}"));
        }
    })?;
    lock(&shared.workers).push(mailbox.clone());
    Ok(WorkerThread(mailbox, Some(thread)))
}

fn scale(shared: &Arc<Shared>, first: WorkerThread, cores: usize, stopped: &mpsc::Receiver<()>) {
    let (mut threads, mut scaling, began) = (vec![first], Scaling::default(), Instant::now());
    while stopped.recv_timeout(SCALING_EVERY) == Err(mpsc::RecvTimeoutError::Timeout) {
        match scaling.review(&report(shared), threads.len(), cores, began.elapsed()) {
            Some(Step::AddWorker) => match start_worker(shared, threads.len()) {
                Ok(thread) => threads.push(thread),
                Err(error) => tracing::warn!("no further worker can be started: {error}"),
            },
            Some(Step::RetireWorker) => drop(threads.pop()),
            None => {}
        }
    }
    threads.iter().for_each(|thread| thread.0.should_stop.store(true, Ordering::Relaxed));
}
