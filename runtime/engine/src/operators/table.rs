//! Operators that keep the latest row of each key. A null value deletes the row.

use brooklet_plan::definition::JoinKind;
use brooklet_record::batch::codec::{decode_row, encode_row};
use brooklet_record::batch::{Batch, Row};
use brooklet_record::limits::BROADCAST_TABLE_BYTES;
use brooklet_record::time::Time;
use brooklet_record::wire::{Reader, sortable};

use super::{Context, Operator, Stop};
use crate::state::space::{Area, Space, StateKey};
use crate::state::{State, StateError};

pub(super) fn row_key(space: Space, side: u16, key: Option<&[u8]>) -> StateKey {
    space.area(Area::Row).raw(&side.to_be_bytes()).raw(key.unwrap_or_default())
}

pub(super) fn set(
    state: &mut dyn State,
    key: &[u8],
    value: Option<&[u8]>,
) -> Result<(), StateError> {
    match value {
        Some(value) => state.put(key, value),
        None => state.delete(key),
    }
}

pub(super) fn forget_rows(
    space: Space,
    sides: &[u16],
    key: &[u8],
    cx: &mut Context<'_>,
) -> Result<bool, Stop> {
    sides.iter().try_for_each(|side| cx.state.delete(&row_key(space, *side, Some(key))))?;
    Ok(true)
}

/// Calls `handle` on each record until this piece is full, and returns how many that was.
pub(super) fn each_row(
    input: &Batch,
    cx: &mut Context<'_>,
    mut handle: impl FnMut(usize, Row<'_>, &mut Context<'_>) -> Result<(), Stop>,
) -> Result<usize, Stop> {
    for (index, row) in input.rows().enumerate() {
        if cx.is_full() {
            return Ok(index);
        }
        handle(index, row, cx)?;
    }
    Ok(input.len())
}

/// Gives a key's old row, marked as retracted, before its new one.
pub(super) struct Changes {
    pub(super) space: Space,
}

impl Operator for Changes {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        each_row(input, cx, |_, row, cx| {
            let key = row_key(self.space, 0, row.key);
            if let Some(old) = key.get(cx.state)? {
                let mut old = Row { stamp: row.stamp, ..decode_row(&old, cx.topics)? };
                old.stamp.retracted = true;
                cx.given.push(old);
            }
            let stored =
                row.value.map(|_| encode_row(&Row { stamp: Default::default(), ..row }, cx.topics));
            set(cx.state, &key, stored.as_deref())?;
            if row.value.is_some() {
                cx.given.push(row);
            }
            Ok(())
        })
    }
}

/// Pairs each record of side 0 with the current row of the table on side 1.
pub(super) struct Lookup {
    pub(super) space: Space,
    pub(super) kind: JoinKind,
    /// Every task holds the whole table, so its size is limited.
    pub(super) broadcast: bool,
}

impl Lookup {
    /// Stores or deletes a row. False if that would take a broadcast table past its limit.
    fn set_row(&self, row: &Row<'_>, state: &mut dyn State) -> Result<bool, StateError> {
        let key = row_key(self.space, 1, row.key);
        if self.broadcast {
            let bytes = |value: &[u8]| (row.key.map_or(0, <[u8]>::len) + value.len()) as i64;
            let growth = row.value.map_or(0, bytes) - state.get(&key)?.map_or(0, bytes);
            let size_key = self.space.area(Area::Sequence);
            let size = state.get(&size_key)?.map_or(Ok(0), |size| Reader(size).sortable())?;
            let size = size.saturating_add(growth);
            if growth > 0 && size > BROADCAST_TABLE_BYTES.get() as i64 {
                return Ok(false);
            }
            set(state, &size_key, (size > 0).then_some(&sortable(size)[..]))?;
        }
        set(state, &key, row.value).map(|()| true)
    }
}

impl Operator for Lookup {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        each_row(input, cx, |_, row, cx| {
            if row.stamp.side == 1 {
                if !self.set_row(&row, cx.state)? {
                    // Without the row, every lookup of its key would miss.
                    return Err(Stop::Halt(format!(
                        "step {:?}: the broadcast table would pass the limit of {BROADCAST_TABLE_BYTES}; \
                         leave out \"broadcast\", so that it is divided among the tasks, or raise {}",
                        cx.node.step,
                        BROADCAST_TABLE_BYTES.flag()
                    )));
                }
                return Ok(());
            }
            let key = row_key(self.space, 1, row.key);
            let partner = cx.state.get(&key)?.filter(|_| row.key.is_some());
            cx.counters.missed += u64::from(partner.is_none());
            cx.tally.note_search(1, partner.is_some().into());
            if partner.is_some() || self.kind.keeps(0) {
                cx.given.push(Row { partner, ..row });
            }
            Ok(())
        })
    }

    fn forget(&mut self, key: &[u8], _: Time, cx: &mut Context<'_>) -> Result<bool, Stop> {
        Ok(self.set_row(&Row { key: Some(key), ..Row::default() }, cx.state)?)
    }
}

/// Gives a key's joined row whenever either side changes, and a delete when it no longer has one.
pub(super) struct TableJoin {
    pub(super) space: Space,
    pub(super) kind: JoinKind,
}

impl Operator for TableJoin {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        each_row(input, cx, |_, row, cx| {
            let side = row.stamp.side.min(1);
            let own_key = row_key(self.space, side, row.key);
            let had_own = cx.state.get(&own_key)?.is_some();
            set(cx.state, &own_key, row.value)?;
            let other = cx.state.get(&row_key(self.space, 1 - side, row.key))?;
            let is_joined = |has_own: bool| match (has_own, other.is_some()) {
                (true, true) => true,
                (true, false) => self.kind.keeps(side),
                (false, true) => self.kind.keeps(1 - side),
                (false, false) => false,
            };
            if is_joined(row.value.is_some()) {
                let (value, partner) =
                    if side == 0 { (row.value, other) } else { (other, row.value) };
                cx.given.push(Row { value, partner, ..row });
            } else if is_joined(had_own) {
                cx.given.push(Row { value: None, ..row });
            }
            Ok(())
        })
    }

    fn forget(&mut self, key: &[u8], _: Time, cx: &mut Context<'_>) -> Result<bool, Stop> {
        forget_rows(self.space, &[0, 1], key, cx)
    }
}
