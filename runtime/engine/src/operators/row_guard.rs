//! Keeps a redriven row from replacing a newer one, where rows go by their order of arrival.
//!
//! A row that fails leaves a mark under its key, which the key's next row takes away. A dead letter
//! is the key's latest row only while its mark is there. So a table needs no state for this until
//! one of its rows fails.

use brooklet_plan::RowGuard;
use brooklet_plan::definition::OnError;
use brooklet_record::batch::{Batch, Row, Stamp};
use brooklet_record::limits::KEY_BYTES;
use brooklet_record::partitioner::murmur2;
use brooklet_record::time::Time;

use super::{Context, Operator, Stop};
use crate::state::space::{Area, Space, StateKey};
use crate::state::{State, StateError};
use crate::{Progress, Skip};

pub(super) struct Guarded {
    pub(super) operator: Box<dyn Operator>,
    pub(super) space: Space,
    pub(super) guard: RowGuard,
    /// None until the state has been asked.
    pub(super) may_have_marks: Option<bool>,
}

/// Where a row's mark would be. None if it is no table's row, or can never become one.
fn mark_of(guard: &RowGuard, space: Space, key: Option<&[u8]>, stamp: &Stamp) -> Option<StateKey> {
    let is_row = !matches!(guard, RowGuard::DropsOn(sides) if !sides.contains(&stamp.side));
    let key = key.filter(|key| is_row && key.len() <= KEY_BYTES.get())?;
    let side = if let RowGuard::DropsOn(_) = guard { stamp.side } else { 0 };
    let mark = space.area(Area::FailedRow).raw(&side.to_be_bytes()).key(key);
    // A window's updates replace each other, and a stream's results do not.
    Some(match stamp.window.filter(|_| *guard == RowGuard::Drops) {
        Some(window) => mark.time(window.start).time(window.end),
        None => mark,
    })
}

/// Whether a dead letter is still the latest row of its key. None if that does not matter.
pub(crate) fn is_latest_row(
    guard: &RowGuard,
    space: Space,
    row: &Row<'_>,
    state: &mut dyn State,
) -> Result<Option<bool>, StateError> {
    let Some(mark) = mark_of(guard, space, row.key, &row.stamp) else { return Ok(None) };
    Ok(Some(state.get(&mark)? == Some(&digest(row.value, row.partner))))
}

fn digest(value: Option<&[u8]>, partner: Option<&[u8]>) -> Vec<u8> {
    let of_cell =
        |cell: Option<&[u8]>| cell.map_or([0; 2], |it| [it.len() as u32 + 1, murmur2(it)]);
    [value, partner].into_iter().flat_map(of_cell).flat_map(u32::to_le_bytes).collect()
}

impl Operator for Guarded {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        if self.guard == RowGuard::Drops
            && let Some(first) = input.stamps.iter().position(|stamp| stamp.is_superseded)
        {
            if first > 0 {
                return self.receive(&mut input.rows().take(first).collect(), cx);
            }
            cx.skip(Skip::OlderRow, 1);
            return Ok(1);
        }
        let mut may_have_marks = match self.may_have_marks {
            Some(known) => known,
            None => !self.space.area(Area::FailedRow).first(cx.state, 1)?.is_empty(),
        };
        let (keys, stamps) = (input.keys.clone(), input.stamps.clone());
        let handled = self.operator.receive(input, cx)?;
        cx.failures.sort_by_key(|failed| failed.index);
        let mut failures = cx.failures.iter_mut().peekable();
        for (index, stamp) in stamps[..handled].iter().enumerate() {
            let failed = failures.next_if(|failed| failed.index == index);
            let mut letter = failed.map(|failed| &mut failed.rejected);
            if let Some(place) = letter.as_mut().and_then(|letter| letter.place.as_mut()) {
                place.is_guarded = true;
            }
            let letter = letter.filter(|_| cx.node.on_error == OnError::DeadLetter);
            if (may_have_marks || letter.is_some())
                && !stamp.is_superseded
                && let Some(mark) = mark_of(&self.guard, self.space, keys.get(index), stamp)
            {
                may_have_marks = true;
                match letter.map(|it| digest(it.record.value.as_deref(), it.partner.as_deref())) {
                    Some(digest) => cx.state.put(&mark, &digest)?,
                    None if cx.state.get(&mark)?.is_some() => cx.state.delete(&mark)?,
                    None => {}
                }
            }
        }
        self.may_have_marks = Some(may_have_marks);
        Ok(handled)
    }

    fn advance(&mut self, progress: Progress, cx: &mut Context<'_>) -> Result<usize, Stop> {
        self.operator.advance(progress, cx)
    }

    fn outgoing(&self, incoming: Progress, cx: &Context<'_>) -> Progress {
        self.operator.outgoing(incoming, cx)
    }

    fn deadline(&self) -> Option<Time> {
        self.operator.deadline()
    }
}
