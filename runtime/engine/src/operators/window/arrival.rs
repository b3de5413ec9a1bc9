//! What goes into a kind of window, and what comes out.

use brooklet_record::time::Time;

use crate::function::Failure;

pub(super) const ALL_CLOSED: &str = "every window that it falls in had closed";

/// A record on its way into windows.
#[derive(Clone, Copy)]
pub(super) struct Arrival<'a> {
    /// Its row in the batch.
    pub(super) index: usize,
    pub(super) key: &'a [u8],
    pub(super) time: Time,
    /// Windows whose last instant is before this do not take it.
    pub(super) clock: Time,
    /// Windows whose last instant is before this have closed, whether or not they are still stored.
    pub(super) watermark: Time,
}

pub(super) enum Added {
    /// The rows before this one are dealt with; all rows, if none.
    UpTo(Option<usize>),
    /// Nothing was stored, for these rows failed and the others' windows depended on them.
    Spoiled(Vec<Failure>),
}

/// A window's bounds and what it holds.
pub(super) struct Summary {
    pub(super) start: Time,
    pub(super) end: Time,
    /// Null for a session that has been merged into another.
    pub(super) accumulator: Option<Vec<u8>>,
}
