//! One amount of memory, shared by all the guests of a process.
//!
//! A call has no side effect, so a guest can be dropped between calls, and a call can be broken off
//! and made again. A guest that finds no room first has resting ones dropped. If that is not enough,
//! its call joins a queue: the first there waits for room, and the others give up all that they
//! hold until it is their turn. So no two calls ever wait for each other.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use crate::stop::Stop;
use crate::{lock, machine};

/// Where the machine does not tell how much it has.
const FALLBACK_BYTES: usize = 2 << 30;
/// A guest up to this size need not queue, and an eighth of the budget is kept for such guests.
const MODEST_BYTES: usize = 8 << 20;
const PATIENCE: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(2);
const REVIEW_EVERY: Duration = Duration::from_secs(1);
/// A guest that has grown by this much is replaced once it has not been called for a while.
const RESTING_GROWTH: usize = 1 << 20;
const RESTED_AFTER: Duration = Duration::from_secs(5);
/// One that is called all the time is replaced too, if it has grown by more and then stopped.
const BUSY_GROWTH: usize = 8 << 20;
const SETTLED_AFTER: Duration = Duration::from_secs(60);

pub(crate) struct Budget {
    limit: AtomicUsize,
    used: AtomicUsize,
    seats: Mutex<Vec<Weak<dyn Seat>>>,
    /// The calls that have found no room, oldest first.
    queue: Mutex<VecDeque<u64>>,
    last_id: AtomicU64,
}

/// Where an instance keeps its guest between calls.
pub(crate) trait Seat: Send + Sync {
    /// None if it has no guest, or that is in a call.
    fn footprint(&self) -> Option<Footprint>;

    /// Drops the guest if it is not in a call and `is_unwanted`. Returns whether it did.
    fn vacate_if(&self, is_unwanted: fn(Footprint) -> bool) -> bool;
}

#[derive(Clone, Copy)]
pub(crate) struct Footprint {
    pub(crate) bytes: usize,
    /// Since it was configured.
    pub(crate) growth: usize,
    pub(crate) grew_at: Instant,
    pub(crate) called_at: Instant,
}

/// One function's claim on the budget, through all of its guests.
#[derive(Clone)]
pub(crate) struct Account {
    budget: Arc<Budget>,
    id: u64,
}

impl Budget {
    /// Half of what the process may have. The rest is for records, state and compiling.
    pub(crate) fn start() -> std::io::Result<Arc<Budget>> {
        let limit = machine::memory_bytes().map_or(FALLBACK_BYTES, |bytes| bytes / 2).into();
        let (used, seats, queue, last_id) = Default::default();
        let budget = Arc::new(Budget { limit, used, seats, queue, last_id });
        let watched = Arc::downgrade(&budget);
        std::thread::Builder::new().name("sandbox-budget".into()).spawn(move || {
            while watched.upgrade().map(|budget| budget.replace_grown_guests()).is_some() {
                std::thread::sleep(REVIEW_EVERY);
            }
        })?;
        Ok(budget)
    }

    pub(crate) fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes, Relaxed);
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub(crate) fn account(self: &Arc<Budget>) -> Account {
        Account { budget: self.clone(), id: self.last_id.fetch_add(1, Relaxed) }
    }

    pub(crate) fn watch(&self, seat: Weak<dyn Seat>) {
        lock(&self.seats).push(seat);
    }

    fn seats(&self) -> Vec<Arc<dyn Seat>> {
        let mut seats = lock(&self.seats);
        seats.retain(|seat| seat.strong_count() > 0);
        seats.iter().filter_map(Weak::upgrade).collect()
    }

    /// A guest's memory never shrinks, so only a new one gives back what one large record took.
    fn replace_grown_guests(&self) {
        for seat in self.seats() {
            seat.vacate_if(|Footprint { growth, grew_at, called_at, .. }| {
                (growth >= RESTING_GROWTH && called_at.elapsed() >= RESTED_AFTER)
                    || (growth >= BUSY_GROWTH && grew_at.elapsed() >= SETTLED_AFTER)
            });
        }
    }

    /// Drops the largest guest that is not in a call. False if there is none.
    fn drop_largest(&self) -> bool {
        let sized =
            self.seats().into_iter().filter_map(|seat| Some((seat.footprint()?.bytes, seat)));
        sized.max_by_key(|(bytes, _)| *bytes).is_some_and(|(_, seat)| seat.vacate_if(|_| true))
    }
}

impl Account {
    /// Takes `more` for a guest that will then have `total`.
    pub(crate) fn take(&self, more: usize, total: usize) -> Result<(), Stop> {
        let (budget, is_modest, began) = (&self.budget, total <= MODEST_BYTES, Instant::now());
        let ceiling = if is_modest { budget.limit() } else { budget.limit() - budget.limit() / 8 };
        if total > ceiling {
            return Err(Stop::Budget(budget.limit()));
        }
        let fits = |used: usize| Some(used + more).filter(|used| *used <= ceiling);
        loop {
            if is_modest || lock(&budget.queue).front().is_none_or(|first| *first == self.id) {
                if budget.used.fetch_update(Relaxed, Relaxed, fits).is_ok() {
                    return Ok(());
                } else if budget.drop_largest() {
                    continue;
                }
            }
            match self.join_queue() {
                false => return Err(Stop::Queued),
                true if began.elapsed() > PATIENCE => return Err(Stop::Starved(budget.limit())),
                true => std::thread::sleep(LOOK_EVERY),
            }
        }
    }

    pub(crate) fn give_back(&self, bytes: usize) {
        self.budget.used.fetch_sub(bytes, Relaxed);
    }

    /// Returns whether it is the first there.
    fn join_queue(&self) -> bool {
        let mut queue = lock(&self.budget.queue);
        if !queue.contains(&self.id) {
            queue.push_back(self.id);
        }
        queue.front() == Some(&self.id)
    }

    /// For a call that has been broken off with [`Stop::Queued`], and holds nothing.
    pub(crate) fn await_turn(&self) -> Result<(), Stop> {
        let began = Instant::now();
        while !self.join_queue() {
            if began.elapsed() > PATIENCE {
                return Err(Stop::Starved(self.budget.limit()));
            }
            std::thread::sleep(LOOK_EVERY);
        }
        Ok(())
    }

    /// Runs a call, and leaves the queue after it however it ends.
    pub(crate) fn during<T>(&self, call: impl FnOnce() -> T) -> T {
        struct Leave<'a>(&'a Account);

        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                lock(&self.0.budget.queue).retain(|id| *id != self.0.id);
            }
        }
        let _leave = Leave(self);
        call()
    }
}
