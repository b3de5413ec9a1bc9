//! How much of everything Brooklet accepts. An operator sets these once, as a process starts.
//!
//! Each is given as its name, its default and its range. The ranges keep sums of limits from
//! overflowing, a batch's columns under 2 GiB, and recursion within a thread's stack.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::text::{parse_size, quote, size, suggest};
use crate::time::Span;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const SECOND: u64 = 1000;
const HOUR: u64 = 3600 * SECOND;
const CENTURY: u64 = Span::LONGEST.0 as u64;

macro_rules! limits {
    ($($(#[$doc:meta])* $limit:ident: $type:ty = $unit:ident($name:literal, $default:expr, $range:expr);)*) => {
        $($(#[$doc])* pub static $limit: Limit<$type> = Limit {
            setting: Setting {
                name: $name,
                unit: Unit::$unit,
                default: $default,
                least: *$range.start(),
                most: *$range.end(),
                value: AtomicU64::new($default),
            },
            amount: PhantomData,
        };)*

        /// Every limit, as an operator sees it.
        pub static SETTINGS: &[&Setting] = &[$(&$limit.setting),*];
    };
}

limits! {
    MODULE_BYTES: usize = Size("module-size", 128 * MIB, KIB..=512 * MIB);
    COMPILE_TIME: Span = Duration("compile-time", 300 * SECOND, 1..=24 * HOUR);
    COMPILE_MEMORY_BYTES: usize = Size("compile-memory", 4 * GIB, MIB..=1024 * GIB);
    /// Compiled modules on disk. At 0, none is kept.
    COMPILE_CACHE_BYTES: usize = Size("compile-cache", 2 * GIB, 0..=1024 * GIB);
    FUNCTION_MEMORY_CEILING: usize = Size("function-memory", 2 * GIB, MIB..=4 * GIB);
    FUNCTION_TIME_CEILING: Span = Duration("function-time", 5 * SECOND, 1..=60 * SECOND);

    PIPELINE_FILE_BYTES: usize = Size("pipeline-size", MIB, KIB..=16 * MIB);
    PIPELINE_FILE_NESTING: usize = Count("pipeline-nesting", 32, 4..=64);
    STEPS: usize = Count("steps", 500, 1..=2_000);
    NAME_CHARACTERS: usize = Count("name-length", 100, 20..=200);
    /// Any duration in a pipeline file or a window.
    DURATION: Span = Duration("duration", CENTURY, SECOND..=CENTURY);
    TASKS_PER_STAGE: u32 = Count("tasks", 1024, 1..=10_000);
    TOPICS_PER_PATTERN: usize = Count("pattern-topics", 10_000, 1..=50_000);
    /// A hopping window's size ÷ `every`, where a record is folded once, into a pane.
    HOPS_WITH_PANES: i64 = Count("hops", 100_000, 1..=10_000_000);
    /// The same, where a record is folded into each of its windows.
    HOPS_WITHOUT_PANES: i64 = Count("hops-without-merge", 1_000, 1..=100_000);
    /// One `where` or `select`.
    SQL_BYTES: usize = Size("sql-size", 32 * KIB, KIB..=256 * KIB);
    /// The words and signs along one branch of an expression.
    SQL_NESTING: usize = Count("sql-nesting", 400, 10..=500);
    /// The regular expressions of one clause, compiled.
    SQL_PATTERN_STATES: usize = Count("sql-pattern-states", 20_000, 100..=1_000_000);
    /// For one record: the bytes read and made, and for a pattern its size times its text's.
    SQL_COST: usize = Count("sql-cost", 250_000_000, 1_000..=1_000_000_000);

    RECORD_BYTES: usize = Size("record-size", 16 * MIB, KIB..=128 * MIB);
    PAYLOAD_NESTING: usize = Count("payload-nesting", 128, 2..=100_000);
    /// A value that is read or written by a schema. Protobuf's libraries go no deeper than 100.
    FORMAT_NESTING: usize = Count("format-nesting", 64, 2..=100);
    /// A schema with all that it refers to.
    SCHEMA_BYTES: usize = Size("schema-size", 4 * MIB, KIB..=64 * MIB);
    /// A key at a keyed step. It is part of every state entry of that key, and stores bound those.
    KEY_BYTES: usize = Size("key-size", 32 * KIB, 16..=32 * KIB);
    STATE_VALUE_BYTES: usize = Size("state-size", 8 * MIB, 16..=128 * MIB);
    OUTPUTS_PER_INPUT: usize = Count("outputs", 100_000, 1..=10_000_000);
    OUTPUT_BYTES_PER_INPUT: usize = Size("outputs-size", 64 * MIB, KIB..=512 * MIB);
    TIMERS_PER_KEY: u32 = Count("timers", 100_000, 1..=10_000_000);
    BROADCAST_TABLE_BYTES: usize = Size("broadcast-size", GIB, KIB..=1024 * GIB);

    POSTED_BYTES: usize = Size("post-size", 32 * MIB, KIB..=GIB);
    PAGE_ITEMS: u32 = Count("page-items", 1_000, 1..=100_000);
    TAIL_CLIENTS: usize = Count("tail-clients", 256, 1..=10_000);
    TAIL_EVENTS_PER_SECOND: u32 = Count("tail-events", 1_000, 1..=1_000_000);
    LOG_LINES_PER_SECOND: u32 = Count("log-lines", 100, 0..=1_000_000);
    LOG_LINE_BYTES: usize = Size("log-line-size", 8 * KIB, 16..=MIB);
}

pub struct Limit<T> {
    setting: Setting,
    amount: PhantomData<T>,
}

/// What a limit counts in.
pub trait Amount: fmt::Display {
    fn of(value: u64) -> Self;
}

impl<T: Amount> Limit<T> {
    #[inline]
    pub fn get(&self) -> T {
        T::of(self.setting.value.load(Ordering::Relaxed))
    }

    /// How a refusal names this limit, as in "split it, or raise --limit steps".
    pub fn flag(&self) -> String {
        format!("--limit {}", self.setting.name)
    }
}

/// With its unit, as in `16 MiB`.
impl<T> fmt::Display for Limit<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.setting.unit.show(self.setting.value.load(Ordering::Relaxed)).fmt(f)
    }
}

#[derive(Debug)]
pub struct Setting {
    name: &'static str,
    unit: Unit,
    default: u64,
    least: u64,
    most: u64,
    value: AtomicU64,
}

impl Setting {
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn default_value(&self) -> String {
        self.unit.show(self.default)
    }

    /// The lowest and the highest value that it takes.
    pub fn range(&self) -> [String; 2] {
        [self.least, self.most].map(|value| self.unit.show(value))
    }
}

#[derive(Clone, Copy, Debug)]
enum Unit {
    Count,
    Size,
    Duration,
}

impl Unit {
    fn show(self, value: u64) -> String {
        match self {
            Unit::Count => value.to_string(),
            Unit::Size => size(value as usize),
            Unit::Duration => Span::of(value).to_string(),
        }
    }

    fn read(self, text: &str) -> Result<u64, String> {
        match self {
            Unit::Count => (text.parse())
                .map_err(|_| format!("{} is not a whole number", quote(text.as_bytes()))),
            Unit::Size => {
                parse_size(text.strip_suffix(" bytes").unwrap_or(text)).map(|bytes| bytes as u64)
            }
            Unit::Duration => text.parse().map(|span: Span| span.0.unsigned_abs()),
        }
    }
}

/// A checked `NAME=VALUE`.
#[derive(Clone, Copy, Debug)]
pub struct Assignment {
    setting: &'static Setting,
    value: u64,
}

impl Assignment {
    /// Call this before any work begins: code may rely on a limit staying as it is.
    pub fn apply(self) {
        self.setting.value.store(self.value, Ordering::Relaxed);
    }
}

impl FromStr for Assignment {
    type Err = String;

    fn from_str(text: &str) -> Result<Assignment, String> {
        let (name, value) =
            text.split_once('=').ok_or("write NAME=VALUE, as in record-size=32MiB")?;
        let (name, written) = (name.trim(), value.trim());
        let setting = SETTINGS.iter().find(|setting| setting.name == name).ok_or_else(|| {
            let hint = suggest(name, SETTINGS.iter().map(|setting| setting.name));
            format!("there is no limit {}{hint}", quote(name.as_bytes()))
        })?;
        let value = setting.unit.read(written)?;
        if !(setting.least..=setting.most).contains(&value) {
            let [least, most] = setting.range();
            return Err(format!("{name} must be from {least} to {most}"));
        }
        Ok(Assignment { setting, value })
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
