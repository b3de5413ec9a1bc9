use brooklet_record::fields::Field;
use brooklet_record::time::{Span, Time};
use serde::{Deserialize, Serialize};

use crate::definition::{JoinKind, OnError, Rekey, Window};

/// One operation of a stage. Its inputs are earlier nodes of the same stage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    /// `STEP/ROLE`. State is kept under it, so it stays the same from one revision to the next.
    pub name: String,
    /// The source, step or sink that messages about it name.
    pub step: String,
    /// Its output is its step's.
    pub ends_step: bool,
    pub operation: Operation,
    pub inputs: Vec<Input>,
    pub on_error: OnError,
    pub ttl: Option<Ttl>,
    pub row_guard: Option<RowGuard>,
    /// Every task holds all of its state, which is a broadcast table's.
    pub is_replicated: bool,
    /// Its state may have joined keys of format 1, which have at least this many parts.
    pub joined_parts: Option<usize>,
}

impl Node {
    /// The source, step or sink that it is part of.
    pub fn owner(&self) -> &str {
        self.step.split('/').next().unwrap_or_default()
    }

    /// Whether it remembers records.
    pub fn has_state(&self) -> bool {
        self.operation.state_kind().is_some()
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ttl {
    pub(crate) span: Span,
    /// The span that stored deadlines include. It stays when `span` changes, so that the change
    /// holds for the keys that are there already.
    pub stored: Span,
}

impl Ttl {
    /// The watermark at which a key with this stored deadline is forgotten.
    pub fn due_at(self, deadline: Time) -> Time {
        deadline - self.stored + self.span
    }

    pub fn stored_as(self, due_at: Time) -> Time {
        due_at - self.span + self.stored
    }
}

/// What a node does with a redriven record when a later one of its key has passed meanwhile.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RowGuard {
    /// It takes a table's rows, so it drops the record.
    Drops,
    /// The same, where only these of its sides are tables.
    DropsOn(Vec<u16>),
    /// It takes a stream that becomes a table later. It marks the record for that table to drop.
    Marks,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KeyCheck {
    /// Without one, the key is only checked.
    pub rekey: Option<Rekey>,
    /// Null values are skipped, as suits a stream.
    pub skips_nulls: bool,
    pub null_key: NullKey,
    /// Its records become a table's rows.
    pub makes_rows: bool,
}

/// What becomes of a record whose key is null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NullKey {
    #[default]
    Fails,
    /// It has no partner, in a join that drops such records.
    Skipped,
    /// It has no partner, in a join that gives such records. So has one that lacks the field.
    Passes,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Input {
    pub node: usize,
    /// The output of that node's function that it takes.
    pub output: u16,
    /// The side to stamp on its records; none keeps theirs.
    pub side: Option<u16>,
    /// False for the table of a lookup, which must not stall the stream.
    pub holds_watermark: bool,
}

/// A node that sends to an inbox.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sender {
    pub stage: usize,
    /// Stands for the names of its stage and node in messages.
    pub id: u32,
    pub holds_watermark: bool,
}

/// The function call that a stateless node makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    Decode,
    Transform,
    /// A step's `where`, which keeps a join's pair whole.
    Where,
    Finish,
    Join,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Aggregation {
    pub function: usize,
    pub window: Option<Window>,
    /// Records are folded once, into panes that are merged for each window.
    pub uses_panes: bool,
    pub updates: bool,
    /// It is given retractions.
    pub over_table: bool,
    /// Each value of a `count(DISTINCT …)` has an entry of its own.
    #[serde(default)]
    pub keeps_values_apart: bool,
    /// The grace of each key's own clock, if keys have one.
    pub key_grace: Option<Span>,
}

impl Aggregation {
    /// Each window has one accumulator, and the watermark alone closes it. Stored in order of
    /// closing, the accumulators are then their own schedule.
    pub fn keeps_windows_by_time(&self) -> bool {
        matches!(
            self.window,
            Some(Window::Tumbling { .. } | Window::Hopping { .. } | Window::Calendar { .. })
        ) && !self.uses_panes
            && self.key_grace.is_none()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// Gives records their time, key and clock.
    Source {
        source: usize,
        needs_time: bool,
    },
    /// Completes the rows of Debezium's events, and turns a truncate into deletes.
    ApplyEvents {
        source: usize,
    },
    /// Gives a source's changes their table's key, and deletes the one that a row had before.
    KeyChanges {
        source: usize,
    },
    Inbox {
        senders: Vec<Sender>,
    },
    /// Sends each record to the task of its key, or to every task.
    Send {
        id: u32,
        stage: usize,
        inbox: u32,
        broadcast: bool,
        /// The aggregate that takes them all, where they may be folded on this side.
        #[serde(default)]
        folds_for: Option<Aggregation>,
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
    Key(KeyCheck),
    /// Holds records back until they can go on in time order. Tables' sides win ties.
    Order {
        table_sides: Vec<u16>,
        /// The tables among them whose rows a later node ranks.
        ranked_sides: Vec<u16>,
    },
    /// Drops the rows of `sides` that are older than their key's latest.
    Latest {
        sides: Vec<u16>,
        /// Those whose rows of one partition arrive in their order, unless they are redriven.
        ordered_sides: Vec<u16>,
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
    /// Passes a table's rows on, and by its output 1 asks for the row that each refers to.
    Refer {
        field: Field,
    },
    /// Answers the questions of side 0 from the table on side 1, and again when that changes.
    Referrers,
    /// Pairs each row of side 0 with the answer to its latest question, from side 1.
    ForeignKeyJoin {
        kind: JoinKind,
    },
    Process {
        function: usize,
    },
}

impl Operation {
    pub fn chooses_outputs(&self) -> bool {
        self.function().is_some() || matches!(self, Operation::Refer { .. })
    }

    pub fn function(&self) -> Option<usize> {
        match self {
            Operation::Call { function, .. }
            | Operation::Aggregate(Aggregation { function, .. })
            | Operation::Send { folds_for: Some(Aggregation { function, .. }), .. }
            | Operation::Process { function } => Some(*function),
            _ => None,
        }
    }
}

/// Stands for a node or a stage in state keys and repartition messages, whatever its position.
pub fn id_of(name: &str) -> u32 {
    brooklet_record::partitioner::murmur2(name.as_bytes())
}
