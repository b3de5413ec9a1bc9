//! What a node's state is. Two nodes can share state only if it is of one kind.

use std::fmt;

use brooklet_record::fields::Field;
use brooklet_record::time::Span;

use crate::definition::{JoinKind, Window};
use crate::{Aggregation, Operation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StateKind<'a> {
    Held { table_sides: &'a [u16], ranked_sides: &'a [u16] },
    Ranks { sides: &'a [u16] },
    Rows,
    Totals { over_table: bool },
    Windows { window: Window, uses_panes: bool, has_key_clocks: bool },
    StreamJoin { kind: JoinKind, before: Span, after: Span },
    Lookup { broadcast: bool },
    TableJoin { kind: JoinKind },
    References { field: &'a Field },
    Referrers,
    ForeignKeyJoin { kind: JoinKind },
    Process,
}

impl Operation {
    /// None if it remembers no records.
    pub(crate) fn state_kind(&self) -> Option<StateKind<'_>> {
        Some(match *self {
            Operation::Order { ref table_sides, ref ranked_sides } => {
                StateKind::Held { table_sides, ranked_sides }
            }
            Operation::Latest { ref sides, .. } => StateKind::Ranks { sides },
            Operation::Changes => StateKind::Rows,
            Operation::Aggregate(Aggregation { window: None, over_table, .. }) => {
                StateKind::Totals { over_table }
            }
            Operation::Aggregate(Aggregation {
                window: Some(window),
                uses_panes,
                key_grace,
                ..
            }) => StateKind::Windows { window, uses_panes, has_key_clocks: key_grace.is_some() },
            Operation::StreamJoin { kind, before, after } => {
                StateKind::StreamJoin { kind, before, after }
            }
            Operation::Lookup { broadcast, .. } => StateKind::Lookup { broadcast },
            Operation::TableJoin { kind } => StateKind::TableJoin { kind },
            Operation::Refer { ref field } => StateKind::References { field },
            Operation::Referrers => StateKind::Referrers,
            Operation::ForeignKeyJoin { kind } => StateKind::ForeignKeyJoin { kind },
            Operation::Process { .. } => StateKind::Process,
            _ => return None,
        })
    }
}

impl StateKind<'_> {
    /// Whether records' times decide what it holds.
    pub(crate) fn depends_on_time(self) -> bool {
        !matches!(
            self,
            StateKind::Rows
                | StateKind::Totals { .. }
                | StateKind::Lookup { .. }
                | StateKind::TableJoin { .. }
                | StateKind::References { .. }
                | StateKind::Referrers
                | StateKind::ForeignKeyJoin { .. }
        )
    }

    /// Whether it takes the records of `side` as a table's rows.
    pub(crate) fn takes_rows_on(self, side: u16) -> bool {
        match self {
            StateKind::Held { table_sides: sides, .. } | StateKind::Ranks { sides } => {
                sides.contains(&side)
            }
            StateKind::Totals { over_table } => over_table,
            _ => self.table_sides().contains(&side),
        }
    }

    /// The sides from which it must have had every row of a table.
    pub(crate) fn table_sides(self) -> &'static [u16] {
        match self {
            StateKind::Rows | StateKind::References { .. } => &[0],
            StateKind::Lookup { .. } | StateKind::Referrers => &[1],
            StateKind::TableJoin { .. } => &[0, 1],
            _ => &[],
        }
    }
}

impl fmt::Display for StateKind<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let when = |holds: bool, text: &'static str| if holds { text } else { "" };
        let inputs = |sides: &[u16]| {
            sides.iter().map(|side| (side + 1).to_string()).collect::<Vec<_>>().join(" and ")
        };
        match *self {
            StateKind::Held { table_sides: [], .. } => f.write_str("records held to be ordered"),
            StateKind::Held { table_sides, .. } => {
                write!(
                    f,
                    "records held to be ordered, with a table as input {}",
                    inputs(table_sides)
                )
            }
            StateKind::Ranks { sides } => {
                write!(f, "the order of a table's rows, as input {}", inputs(sides))
            }
            StateKind::Rows => f.write_str("a table"),
            StateKind::Totals { over_table: true } => f.write_str("an aggregate of a table"),
            StateKind::Totals { over_table: false } => f.write_str("an aggregate with no window"),
            StateKind::Windows { window, uses_panes, has_key_clocks } => write!(
                f,
                "an aggregate over windows ({window}{}{})",
                when(uses_panes, ", in panes"),
                when(has_key_clocks, ", by each key's clock")
            ),
            StateKind::StreamJoin { kind, before, after } => {
                write!(f, "a join of streams from {before} before to {after} after ({kind})")
            }
            StateKind::Lookup { broadcast } => {
                write!(f, "a lookup{}", when(broadcast, " in a broadcast table"))
            }
            StateKind::TableJoin { kind } => write!(f, "a join of tables ({kind})"),
            StateKind::References { field } => write!(f, "a join by the foreign key {field}"),
            StateKind::Referrers => f.write_str("the table that a foreign key refers to"),
            StateKind::ForeignKeyJoin { kind } => write!(f, "a join by a foreign key ({kind})"),
            StateKind::Process => f.write_str("a process"),
        }
    }
}
