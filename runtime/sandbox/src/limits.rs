//! How much memory and time a guest gets.

use std::time::{Duration, Instant};

use brooklet_record::limits::{FUNCTION_MEMORY_CEILING, FUNCTION_TIME_CEILING};
use rustix::time::{ClockId, clock_gettime};
use wasmtime::ResourceLimiter;

use crate::budget::Account;
use crate::stop::Stop;

/// A guest's call stack, which is part of the calling thread's.
pub(crate) const STACK_BYTES: usize = 512 << 10;
/// WASI streams and the like, each of which takes memory in the host.
pub(crate) const HANDLES: usize = 1000;

/// What each row adds to a call's time, so that a large batch of quick records fits.
const TIME_PER_ROW: Duration = Duration::from_micros(5);
/// A component is several core modules: a few from Rust, some dozens from Python.
const INSTANCES: usize = 200;
const TABLES: usize = 32;
const MEMORIES: usize = 4;
const TABLE_ELEMENTS: usize = 1_000_000;

/// The memory and time of a module while it lists its functions, before a pipeline has set its own.
pub(crate) fn while_describing() -> (usize, Duration) {
    (FUNCTION_MEMORY_CEILING.get().min(512 << 20), FUNCTION_TIME_CEILING.get().to_duration())
}

/// Holds all of an instance's memories to one limit, and all of its tables to another.
pub(crate) struct Space {
    limit_bytes: usize,
    /// Taken from `account`.
    pub(crate) used_bytes: usize,
    pub(crate) grew_at: Instant,
    table_elements: usize,
    account: Account,
}

impl Space {
    pub(crate) fn new(limit_bytes: usize, account: Account) -> Space {
        Space { limit_bytes, used_bytes: 0, grew_at: Instant::now(), table_elements: 0, account }
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        self.account.give_back(self.used_bytes);
    }
}

// Passing a limit traps. A refusal would leave the guest to abort without saying why.
impl ResourceLimiter for Space {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let more = desired.saturating_sub(current);
        let total = self.used_bytes.saturating_add(more);
        if total > self.limit_bytes {
            return Err(Stop::Memory(self.limit_bytes).into());
        }
        self.account.take(more, total)?;
        (self.used_bytes, self.grew_at) = (total, Instant::now());
        Ok(true)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.table_elements = self.table_elements.saturating_add(desired.saturating_sub(current));
        if self.table_elements > TABLE_ELEMENTS {
            return Err(Stop::Tables(TABLE_ELEMENTS).into());
        }
        Ok(true)
    }

    fn instances(&self) -> usize {
        INSTANCES
    }

    fn tables(&self) -> usize {
        TABLES
    }

    fn memories(&self) -> usize {
        MEMORIES
    }
}

/// Charges a call its thread's CPU time, so that a stalled machine fails no record.
pub(crate) struct Stopwatch {
    limit: Duration,
    allowance: Duration,
    /// Read at the call's first interruption: most calls end sooner, and never read the clock.
    started: Option<Duration>,
    ran_out: bool,
}

impl Stopwatch {
    pub(crate) fn new(limit: Duration) -> Stopwatch {
        Stopwatch { limit, allowance: limit, started: None, ran_out: false }
    }

    pub(crate) fn restart(&mut self, rows: usize) {
        let rows = u32::try_from(rows).unwrap_or(u32::MAX);
        self.allowance = self.limit.saturating_add(TIME_PER_ROW * rows);
        (self.started, self.ran_out) = (None, false);
    }

    pub(crate) fn check(&mut self) -> Result<(), Stop> {
        let now = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        let spent = now.saturating_sub(*self.started.get_or_insert(now));
        self.ran_out = spent > self.allowance;
        self.verdict()
    }

    /// What the last check found.
    pub(crate) fn verdict(&self) -> Result<(), Stop> {
        if self.ran_out { Err(Stop::Time(self.limit)) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memories_share_one_limit_and_so_do_tables() {
        let mut space = Space::new(100, crate::budget::Budget::start().unwrap().account());
        assert!(space.memory_growing(0, 40, None).unwrap());
        assert!(space.memory_growing(40, 60, None).unwrap());
        assert!(space.memory_growing(0, 40, None).unwrap());
        assert!(space.memory_growing(0, 1, None).is_err());
        assert!(space.table_growing(0, TABLE_ELEMENTS, None).unwrap());
        assert!(space.table_growing(0, 1, None).is_err());
    }

    #[test]
    fn time_off_the_processor_is_not_charged() {
        let mut stopwatch = Stopwatch::new(Duration::from_millis(20));
        stopwatch.check().unwrap();
        std::thread::sleep(Duration::from_millis(60));
        stopwatch.check().unwrap();
    }
}
