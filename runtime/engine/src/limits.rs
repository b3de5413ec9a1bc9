//! How much of everything Brooklet accepts.

use crate::time::Span;

pub const MODULE_BYTES: usize = 128 << 20;
pub const FUNCTION_MEMORY_CEILING: usize = 2 << 30;
pub const FUNCTION_TIME_CEILING: Span = Span::seconds(5);

pub const PIPELINE_FILE_BYTES: usize = 1 << 20;
pub const PIPELINE_FILE_NESTING: usize = 32;
pub const STEPS: usize = 500;
pub const NAME_CHARACTERS: usize = 100;
pub const TASKS_PER_STAGE: u32 = 1024;
pub const TOPICS_PER_PATTERN: usize = 10_000;

/// A hopping window's size ÷ `every`, where a record is folded once, into a pane.
pub const HOPS_WITH_PANES: i64 = 100_000;
/// The same, where a record is folded into each of its windows.
pub const HOPS_WITHOUT_PANES: i64 = 1_000;

pub const RECORD_BYTES: usize = 16 << 20;
pub const PAYLOAD_NESTING: usize = 128;
pub const STATE_VALUE_BYTES: usize = 8 << 20;
/// A key at a keyed step. It is part of every state entry of that key, and stores bound those.
pub const KEY_BYTES: usize = 32 << 10;
pub const OUTPUTS_PER_INPUT: usize = 100_000;
pub const OUTPUT_BYTES_PER_INPUT: usize = 64 << 20;
pub const TIMERS_PER_KEY: u32 = 100_000;
