use crate::definition::{JoinKind, OnError, Rekey, Window};
use crate::state::space::Space;
use crate::time::Span;

/// One operation of a stage. Its inputs are earlier nodes of the same stage.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// `STEP/ROLE`. State is kept under it, so it stays the same from one revision to the next.
    pub(crate) name: String,
    /// The source, step or sink that messages about it name.
    pub(crate) step: String,
    /// Its output is its step's.
    pub(crate) ends_step: bool,
    pub(crate) operation: Operation,
    pub(crate) inputs: Vec<Input>,
    pub(crate) on_error: OnError,
    pub(crate) ttl: Option<Span>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Input {
    pub(crate) node: usize,
    /// The output of that node's function that it takes.
    pub(crate) output: u16,
    /// The side to stamp on its records; none keeps theirs.
    pub(crate) side: Option<u16>,
    /// False for the table of a lookup, which must not stall the stream.
    pub(crate) holds_watermark: bool,
}

/// A node that sends to an inbox.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sender {
    pub(crate) stage: usize,
    /// Stands for the names of its stage and node in messages.
    pub(crate) id: u32,
    pub(crate) holds_watermark: bool,
}

/// The function call that a stateless node makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Decode,
    Transform,
    Finish,
    Join,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Aggregation {
    pub(crate) function: usize,
    pub(crate) window: Option<Window>,
    /// Records are folded once, into panes that are merged for each window.
    pub(crate) uses_panes: bool,
    pub(crate) updates: bool,
    /// The grace of each key's own clock, if keys have one.
    pub(crate) key_grace: Option<Span>,
}

impl Aggregation {
    /// Each window has one accumulator, and the watermark alone closes it. Stored in order of
    /// closing, the accumulators are then their own schedule.
    pub(crate) fn keeps_windows_by_time(&self) -> bool {
        matches!(self.window, Some(Window::Tumbling { .. } | Window::Hopping { .. }))
            && !self.uses_panes
            && self.key_grace.is_none()
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Operation {
    /// Gives records their time, key and clock.
    Source {
        source: usize,
        needs_time: bool,
    },
    Inbox {
        senders: Vec<Sender>,
    },
    /// Sends each record to the task of its key, or to every task.
    Send {
        id: u32,
        stage: usize,
        inbox: Space,
        broadcast: bool,
    },
    Sink {
        sink: usize,
    },
    /// With `table`, a row that gives nothing deletes its key.
    Call {
        function: usize,
        call: Call,
        table: bool,
    },
    /// Sets the key, or with no `rekey` only checks it. `skips_nulls` suits a stream.
    Key {
        rekey: Option<Rekey>,
        skips_nulls: bool,
    },
    /// Holds records back until they can go on in time order. Tables' sides win ties.
    Order {
        table_sides: Vec<u16>,
    },
    /// Drops the rows of `sides` that are older than their key's latest.
    Latest {
        sides: Vec<u16>,
    },
    /// Turns each new row of a table into a retraction of the old one and an addition.
    Changes,
    Aggregate(Aggregation),
    StreamJoin {
        kind: JoinKind,
        before: Span,
        after: Span,
    },
    /// With `broadcast`, every task holds the whole table.
    Lookup {
        kind: JoinKind,
        broadcast: bool,
    },
    TableJoin {
        kind: JoinKind,
    },
    Process {
        function: usize,
    },
}

impl Operation {
    pub(crate) fn function(&self) -> Option<usize> {
        match self {
            Operation::Call { function, .. }
            | Operation::Aggregate(Aggregation { function, .. })
            | Operation::Process { function } => Some(*function),
            _ => None,
        }
    }

    /// What its state means; two nodes can share state if these are equal. None if it has none.
    pub(super) fn state_layout(&self) -> Option<String> {
        let of_kind = |what: &str, kind: &JoinKind| format!("{what} ({kind:?})").to_lowercase();
        Some(match self {
            Operation::Order { .. } => "records held to be ordered".into(),
            Operation::Latest { .. } | Operation::Changes => "a table".into(),
            Operation::Aggregate(Aggregation { window: None, .. }) => {
                "an aggregate with no window".into()
            }
            Operation::Aggregate(Aggregation {
                window: Some(window),
                uses_panes,
                key_grace,
                ..
            }) => format!(
                "an aggregate over windows ({window}{}{})",
                if *uses_panes { ", in panes" } else { "" },
                if key_grace.is_some() { ", by each key's clock" } else { "" },
            ),
            Operation::StreamJoin { kind, before, after } => {
                of_kind(&format!("a join of streams from {before} before to {after} after"), kind)
            }
            Operation::Lookup { kind, .. } => of_kind("a lookup", kind),
            Operation::TableJoin { kind } => of_kind("a join of tables", kind),
            Operation::Process { .. } => "a process".into(),
            _ => return None,
        })
    }
}
