//! What a state entry means. This mirrors how each operator lays its entries out.

use std::collections::BTreeSet;
use std::ops::Range;

use brooklet_plan::definition::Window;
use brooklet_plan::{Aggregation, Node, Operation};
use brooklet_record::Record;
use brooklet_record::batch::codec::decode_row;
use brooklet_record::batch::{Topics, WindowStamp};
use brooklet_record::time::{Span, Time};
use brooklet_record::wire::{Malformed, Reader};

use crate::function::TimerKind;
use crate::state::space::{Area, Space};
use crate::state::{State, StateError};

const MILLISECOND: Span = Span::MILLISECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Accumulator,
    Window,
    Pane,
    Row,
    Waiting,
    Held,
    Process,
    Timer,
    WallTimer,
    KeyClock,
    Expiry,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub kind: EntryKind,
    /// Which of its step's inputs a row or record came from.
    pub side: Option<u16>,
    pub record: Record,
    /// The watermark at which it closes, fires or is forgotten; or [`Time::NONE`].
    pub due_at: Time,
}

/// The areas in which a node keeps what users would recognise. The others are indexes and caches.
pub(crate) fn areas_of(node: &Node) -> Vec<Area> {
    let mut areas = match &node.operation {
        Operation::Aggregate(aggregation) if aggregation.keeps_windows_by_time() => {
            vec![Area::Window]
        }
        Operation::Aggregate(Aggregation { uses_panes, key_grace, .. }) => {
            let folded: &[Area] =
                if *uses_panes { &[Area::Pane, Area::Straggler] } else { &[Area::Accumulator] };
            folded.iter().copied().chain(key_grace.map(|_| Area::KeyClock)).collect()
        }
        Operation::Changes
        | Operation::Lookup { .. }
        | Operation::TableJoin { .. }
        | Operation::Referrers
        | Operation::ForeignKeyJoin { .. } => {
            vec![Area::Row]
        }
        Operation::StreamJoin { .. } => vec![Area::Waiting],
        Operation::Order { .. } => vec![Area::Held],
        Operation::Process { .. } if node.ttl.is_some() => {
            vec![Area::ProcessState, Area::TimerByKey]
        }
        Operation::Process { .. } => vec![Area::ProcessState, Area::TimerByTime],
        _ => return Vec::new(),
    };
    areas.extend(node.ttl.map(|_| Area::Touched));
    areas
}

impl Entry {
    fn new(kind: EntryKind, key: &[u8], value: Option<&[u8]>) -> Entry {
        let record =
            Record { key: Some(key.into()), value: value.map(Into::into), ..Record::default() };
        Entry { kind, side: None, record, due_at: Time::NONE }
    }

    fn between(mut self, start: Time, end: Time, due_at: Time) -> Entry {
        self.record.window = Some(WindowStamp { start, end, is_final: false });
        Entry { due_at, ..self }
    }

    /// `rest` is the entry's key after its area. None for a key that has timers and no state.
    pub(crate) fn read(
        node: &Node,
        area: Area,
        mut rest: Reader<'_>,
        value: &[u8],
    ) -> Result<Option<Entry>, Malformed> {
        let window = match node.operation {
            Operation::Aggregate(Aggregation { window, .. }) => window,
            _ => None,
        };
        let record = |kind, side| {
            let row = decode_row(value, &mut Topics::default())?;
            let side = Option::or(side, Some(row.stamp.side));
            Ok::<_, Malformed>(Entry {
                kind,
                side,
                record: Record::from_row(&row),
                due_at: Time::NONE,
            })
        };
        Ok(Some(match area {
            Area::Accumulator => {
                let key = rest.bytes()?.unwrap_or_default();
                accumulator(window, key, rest.sortable_time()?, value)?
            }
            Area::Window => {
                let last = rest.sortable_time()?;
                accumulator(window, rest.0, last, value)?
            }
            Area::Pane | Area::Straggler => {
                let key = rest.bytes()?.unwrap_or_default();
                let is_straggler = matches!(area, Area::Straggler);
                let visible_from = if is_straggler { rest.sortable_time()? } else { Time::NONE };
                let (start, end) = pane_bounds(window, rest.sortable()?);
                // Only a lower bound, until the watermark says which of its windows are open.
                let due_at = start.max(visible_from) + MILLISECOND;
                Entry::new(EntryKind::Pane, key, Some(value)).between(start, end, due_at)
            }
            Area::Row if matches!(node.operation, Operation::Changes) => {
                record(EntryKind::Row, Some(0))?
            }
            Area::Row => {
                let side = Some(u16::from_be_bytes(rest.array()?));
                Entry { side, ..Entry::new(EntryKind::Row, rest.0, Some(value)) }
            }
            Area::Waiting => {
                rest.bytes()?;
                let side = rest.byte()?;
                let wait = match node.operation {
                    Operation::StreamJoin { after, .. } if side == 0 => after,
                    Operation::StreamJoin { before, .. } => before,
                    _ => Span::ZERO,
                };
                let due_at = rest.sortable_time()? + wait + MILLISECOND;
                Entry { due_at, ..record(EntryKind::Waiting, Some(side.into()))? }
            }
            Area::Held => Entry {
                due_at: rest.sortable_time()? + MILLISECOND,
                ..record(EntryKind::Held, None)?
            },
            Area::ProcessState => match process_state(value)? {
                (_, None) => return Ok(None),
                (_, state) => Entry::new(EntryKind::Process, rest.0, state),
            },
            Area::TimerByTime => timer(rest.byte()?, rest.sortable_time()?, rest.0),
            Area::TimerByKey => {
                let key = rest.bytes()?.unwrap_or_default();
                timer(rest.byte()?, rest.sortable_time()?, key)
            }
            Area::KeyClock => {
                let mut entry = Entry::new(EntryKind::KeyClock, rest.0, None);
                entry.record.time = Reader(value).sortable_time()?;
                entry
            }
            Area::Touched => Entry {
                due_at: node.ttl.map_or(Ok(Time::NONE), |ttl| {
                    Reader(value).sortable_time().map(|deadline| ttl.due_at(deadline))
                })?,
                ..Entry::new(EntryKind::Expiry, rest.0, None)
            },
            _ => return Ok(None),
        }))
    }
}

/// A key's count of timers, and its state.
pub(crate) fn process_state(value: &[u8]) -> Result<(usize, Option<&[u8]>), Malformed> {
    let mut value = Reader(value);
    Ok((value.number()?, value.bytes()?))
}

fn accumulator(
    window: Option<Window>,
    key: &[u8],
    time: Time,
    value: &[u8],
) -> Result<Entry, Malformed> {
    let open = |value| Entry::new(EntryKind::Window, key, Some(value));
    Ok(match window {
        None => Entry::new(EntryKind::Accumulator, key, Some(value)),
        Some(Window::Session { gap }) => {
            let mut value = Reader(value);
            let start = value.sortable_time()?;
            open(value.0).between(start, time, time + gap + MILLISECOND)
        }
        Some(
            Window::Tumbling { size, .. } | Window::Hopping { size, .. } | Window::Sliding { size },
        ) => {
            let end = time + MILLISECOND;
            open(value).between(end - size, end, end)
        }
        Some(Window::Calendar { period, zone }) => {
            let Range { start, end } = period.around(time, zone).unwrap_or_default();
            open(value).between(start, end, end)
        }
    })
}

/// Where the size is no multiple of `every`, a hop is two panes. A sliding pane is one instant.
fn pane_bounds(window: Option<Window>, position: i64) -> (Time, Time) {
    let start = |position: i64| match window {
        Some(Window::Hopping { size, every, .. }) => match size.0 % every.0 {
            0 => position.saturating_mul(every.0),
            remainder => (position.div_euclid(2).saturating_mul(every.0))
                .saturating_add(position.rem_euclid(2) * remainder),
        },
        _ => position,
    };
    let offset = window.map_or(Span::ZERO, Window::offset);
    (Time(start(position)) + offset, Time(start(position.saturating_add(1))) + offset)
}

fn timer(kind: u8, time: Time, key: &[u8]) -> Entry {
    let mut entry = if kind == TimerKind::Event as u8 {
        Entry { due_at: time + MILLISECOND, ..Entry::new(EntryKind::Timer, key, None) }
    } else {
        Entry::new(EntryKind::WallTimer, key, None)
    };
    entry.record.time = time;
    entry
}

type Key = Vec<u8>;

/// The record's key that a state entry of `node` is about, if it is about one.
pub(crate) fn key_of(node: &Node, name: &[u8], value: &[u8]) -> Option<Vec<u8>> {
    let is_ranking = matches!(node.operation, Operation::Latest { .. });
    let areas = if is_ranking { vec![Area::Row] } else { areas_of(node) };
    let space = Space::named(&node.name);
    let area = areas.into_iter().find(|area| name.starts_with(&space.area(*area)))?;
    Entry::read(node, area, Reader(&name[AREA_BYTES..]), value).ok()??.record.key
}

/// The keys of up to `limit` entries of a node from `from` on, and where the rest begin.
pub(crate) fn keys_held(
    node: &Node,
    from: &[u8],
    limit: usize,
    state: &mut dyn State,
) -> Result<(BTreeSet<Key>, Option<Key>), StateError> {
    let space = Space::named(&node.name).0.to_be_bytes();
    let (mut keys, mut seen, mut next) = (BTreeSet::new(), 0, None);
    state.scan(&[&space, from].concat(), &mut |name, value| {
        let Some(rest) = name.strip_prefix(&space) else { return false };
        if seen == limit {
            next = Some(rest.to_vec());
            return false;
        }
        keys.extend(key_of(node, name, value));
        seen += 1;
        true
    })?;
    Ok((keys, next))
}

/// The length of a state key's space and area.
pub(crate) const AREA_BYTES: usize = 5;
