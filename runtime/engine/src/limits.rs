//! How much of everything Brooklet accepts. An operator sets these once, as a process starts.

use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::time::Span;

pub static MODULE_BYTES: Limit<usize> = Limit::new(128 << 20);
pub static FUNCTION_MEMORY_CEILING: Limit<usize> = Limit::new(2 << 30);
pub static FUNCTION_TIME_CEILING: Limit<Span> = Limit::new(5_000);

pub static PIPELINE_FILE_BYTES: Limit<usize> = Limit::new(1 << 20);
pub static PIPELINE_FILE_NESTING: Limit<usize> = Limit::new(32);
pub static STEPS: Limit<usize> = Limit::new(500);
pub static NAME_CHARACTERS: Limit<usize> = Limit::new(100);
pub static TASKS_PER_STAGE: Limit<u32> = Limit::new(1024);
pub static TOPICS_PER_PATTERN: Limit<usize> = Limit::new(10_000);

/// A hopping window's size ÷ `every`, where a record is folded once, into a pane.
pub static HOPS_WITH_PANES: Limit<i64> = Limit::new(100_000);
/// The same, where a record is folded into each of its windows.
pub static HOPS_WITHOUT_PANES: Limit<i64> = Limit::new(1_000);

pub static RECORD_BYTES: Limit<usize> = Limit::new(16 << 20);
pub static PAYLOAD_NESTING: Limit<usize> = Limit::new(128);
pub static STATE_VALUE_BYTES: Limit<usize> = Limit::new(8 << 20);
/// A key at a keyed step. It is part of every state entry of that key, and stores bound those.
pub static KEY_BYTES: Limit<usize> = Limit::new(32 << 10);
pub static OUTPUTS_PER_INPUT: Limit<usize> = Limit::new(100_000);
pub static OUTPUT_BYTES_PER_INPUT: Limit<usize> = Limit::new(64 << 20);
pub static TIMERS_PER_KEY: Limit<u32> = Limit::new(100_000);
pub static BROADCAST_TABLE_BYTES: Limit<usize> = Limit::new(1 << 30);

pub static POSTED_BYTES: Limit<usize> = Limit::new(32 << 20);
pub static PAGE_ITEMS: Limit<u32> = Limit::new(1_000);
pub static TAIL_CLIENTS: Limit<usize> = Limit::new(256);
pub static TAIL_EVENTS_PER_SECOND: Limit<u32> = Limit::new(1_000);

pub struct Limit<T> {
    value: AtomicU64,
    unit: PhantomData<T>,
}

/// What a limit counts in.
pub trait Amount: fmt::Display {
    fn of(value: u64) -> Self;
}

impl<T: Amount> Limit<T> {
    const fn new(value: u64) -> Limit<T> {
        Limit { value: AtomicU64::new(value), unit: PhantomData }
    }

    #[inline]
    pub fn get(&self) -> T {
        T::of(self.value.load(Ordering::Relaxed))
    }
}

impl<T: Amount> fmt::Display for Limit<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

impl Amount for usize {
    fn of(value: u64) -> usize {
        value as usize
    }
}

impl Amount for u32 {
    fn of(value: u64) -> u32 {
        value as u32
    }
}

impl Amount for i64 {
    fn of(value: u64) -> i64 {
        value as i64
    }
}

impl Amount for Span {
    fn of(milliseconds: u64) -> Span {
        Span(milliseconds as i64)
    }
}
