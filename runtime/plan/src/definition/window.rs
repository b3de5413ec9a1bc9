use std::fmt;

use brooklet_record::limits::HOPS_WITH_PANES;
use brooklet_record::time::Span;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Problems;
use super::table::{Table, positive_span, read_json_table};

/// Which records are summarised together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Window {
    Tumbling { size: Span },
    Hopping { size: Span, every: Span },
    Session { gap: Span },
    Sliding { size: Span },
}

impl Window {
    /// Reads a definition such as `{"tumbling": "1s"}`.
    pub fn from_json(text: &str) -> Result<Window, Problems> {
        read_json_table(text, "window", Window::read)
    }

    pub fn to_json(self) -> serde_json::Value {
        match self {
            Window::Tumbling { size } => json!({ "tumbling": size }),
            Window::Hopping { size, every } => json!({ "hopping": size, "every": every }),
            Window::Session { gap } => json!({ "session": gap }),
            Window::Sliding { size } => json!({ "sliding": size }),
        }
    }

    pub(super) fn read(table: &mut Table<'_>) -> Option<Window> {
        const KINDS: [&str; 4] = ["tumbling", "hopping", "session", "sliding"];
        let [tumbling, hopping, session, sliding] =
            KINDS.map(|kind| table.get(kind, positive_span));
        let every = table.get("every", positive_span);
        let problem = match (hopping, every) {
            _ if KINDS.iter().filter(|kind| table.location.has(kind)).count() != 1 => {
                "give exactly one of \"tumbling\", \"hopping\", \"session\" and \"sliding\"".into()
            }
            _ if table.location.has("hopping") != table.location.has("every") => {
                "\"hopping\" and \"every\" go together, as in { hopping = \"10s\", every = \"5s\" }"
                    .into()
            }
            (Some(size), Some(every)) if every > size => {
                format!(
                    "\"every\" ({every}) is longer than the window ({size}), so records would fall between windows"
                )
            }
            (Some(size), Some(every)) if size.0 / every.0 > HOPS_WITH_PANES.get() => format!(
                "size ÷ every is {}, past the limit of {HOPS_WITH_PANES}; lengthen \"every\", \
                 or raise {}",
                size.0 / every.0,
                HOPS_WITH_PANES.flag()
            ),
            (Some(size), Some(every)) => return Some(Window::Hopping { size, every }),
            _ => {
                return (tumbling.map(|size| Window::Tumbling { size }))
                    .or(session.map(|gap| Window::Session { gap }))
                    .or(sliding.map(|size| Window::Sliding { size }));
            }
        };
        table.report("every", problem);
        None
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Window::Tumbling { size } => write!(f, "tumbling {size}"),
            Window::Hopping { size, every } => write!(f, "hopping {size} every {every}"),
            Window::Session { gap } => write!(f, "session with a gap of {gap}"),
            Window::Sliding { size } => write!(f, "sliding {size}"),
        }
    }
}
