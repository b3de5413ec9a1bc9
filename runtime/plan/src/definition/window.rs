use std::fmt;
use std::ops::Range;

use brooklet_record::calendar::{Period, ZoneName};
use brooklet_record::limits::HOPS_WITH_PANES;
use brooklet_record::time::{Span, Time};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Problems;
use super::document::Item;
use super::table::{Table, choice, positive_span, read_json_table, span, text};

/// Which records are summarised together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Window {
    /// Windows begin `offset` after each multiple of their distance, which it is shorter than.
    Tumbling {
        size: Span,
        #[serde(default)]
        offset: Span,
    },
    Hopping {
        size: Span,
        every: Span,
        #[serde(default)]
        offset: Span,
    },
    Calendar {
        period: Period,
        zone: ZoneName,
    },
    Session {
        gap: Span,
    },
    Sliding {
        size: Span,
    },
}

impl Window {
    /// Reads a definition such as `{"tumbling": "1s"}`.
    pub fn from_json(text: &str) -> Result<Window, Problems> {
        read_json_table(text, "window", Window::read)
    }

    pub fn to_json(self) -> serde_json::Value {
        let mut json = match self {
            Window::Tumbling { size, .. } => json!({ "tumbling": size }),
            Window::Hopping { size, every, .. } => json!({ "hopping": size, "every": every }),
            Window::Calendar { period, zone } => json!({ "calendar": period, "time_zone": zone }),
            Window::Session { gap } => json!({ "session": gap }),
            Window::Sliding { size } => json!({ "sliding": size }),
        };
        if self.offset() != Span::ZERO {
            json["offset"] = json!(self.offset());
        }
        json
    }

    pub fn offset(self) -> Span {
        match self {
            Window::Tumbling { offset, .. } | Window::Hopping { offset, .. } => offset,
            _ => Span::ZERO,
        }
    }

    /// The last window that begins at or before `time`, of a kind whose bounds no record decides.
    #[inline]
    pub fn latest_at(self, time: Time) -> Option<Range<Time>> {
        let (size, every, offset) = match self {
            Window::Tumbling { size, offset } => (size, size, offset),
            Window::Hopping { size, every, offset } => (size, every, offset),
            Window::Calendar { period, zone } => return period.around(time, zone),
            Window::Session { .. } | Window::Sliding { .. } => return None,
        };
        let start = (time - offset).floor(every) + offset;
        Some(start..start + size)
    }

    /// The first end of such a window that is after `time`.
    pub fn next_end(self, time: Time) -> Option<Time> {
        match self {
            Window::Hopping { size, every, .. } => self.latest_at(time - size + every),
            _ => self.latest_at(time),
        }
        .map(|window| window.end)
    }

    pub(super) fn read(table: &mut Table<'_>) -> Option<Window> {
        const KINDS: [&str; 5] = ["tumbling", "hopping", "session", "sliding", "calendar"];
        let [tumbling, hopping, session, sliding] =
            [0, 1, 2, 3].map(|kind| table.get(KINDS[kind], positive_span));
        let period = table.get("calendar", |item| choice(item, &Period::NAMED));
        let zone = table.get("time_zone", |item| ZoneName::parse(text(item)?));
        let every = table.get("every", positive_span);
        let offset = table.get("offset", signed_span).unwrap_or_default();
        let within = |distance: Span| Span(offset.0.rem_euclid(distance.0));
        let has = |key| table.location.has(key);
        let problem = match (hopping, every) {
            _ if KINDS.iter().filter(|kind| has(kind)).count() != 1 => {
                "give exactly one of \"tumbling\", \"hopping\", \"session\", \"sliding\" and \"calendar\"".into()
            }
            _ if has("time_zone") && !has("calendar") => {
                "\"time_zone\" is for a calendar window, as in { calendar = \"day\", time_zone = \"Europe/Berlin\" }".into()
            }
            _ if has("offset") && !has("tumbling") && !has("hopping") => {
                "\"offset\" is for tumbling and hopping windows".into()
            }
            _ if has("hopping") != has("every") => {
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
            (Some(size), Some(every)) => return Some(Window::Hopping { size, every, offset: within(every) }),
            _ => {
                return (tumbling.map(|size| Window::Tumbling { size, offset: within(size) }))
.or(period.map(|period| Window::Calendar { period, zone: zone.unwrap_or(ZoneName::UTC) }))
                    .or(session.map(|gap| Window::Session { gap }))
                    .or(sliding.map(|size| Window::Sliding { size }));
            }
        };
        table.report("every", problem);
        None
    }
}

fn signed_span(item: &Item) -> Result<Span, String> {
    match item.scalar().as_str().and_then(|text| text.strip_prefix('-')) {
        Some(length) => length.parse().map(|length: Span| Span(-length.0)),
        None => span(item),
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Window::Tumbling { size, .. } => write!(f, "tumbling {size}"),
            Window::Hopping { size, every, .. } => write!(f, "hopping {size} every {every}"),
            Window::Calendar { period, zone } => write!(f, "each {period} in {zone}"),
            Window::Session { gap } => write!(f, "session with a gap of {gap}"),
            Window::Sliding { size } => write!(f, "sliding {size}"),
        }?;
        match self.offset() {
            Span::ZERO => Ok(()),
            offset => write!(f, ", offset {offset}"),
        }
    }
}
