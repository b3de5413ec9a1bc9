//! Goes on with state of format 1, which has `["New York", "1"]` under `New York 1`.
//!
//! Such a key cannot be split again, so its entries stay where they are. At its first start a node
//! lists them. The first tuple that arrives for one adopts it: from then on the operator sees that
//! tuple under the joined key, and its results leave under the tuple's own. Any other tuple with
//! the same joined text has state of its own.

use brooklet_record::batch::{Batch, Column, Row};
use brooklet_record::fields::tuple;
use brooklet_record::time::Time;

use super::{Context, Operator, Stop};
use crate::Progress;
use crate::state::entry::keys_held;
use crate::state::space::{Area, Space, StateKey};
use crate::state::{State, StateError};

const LISTED_AT_ONCE: usize = 4096;

// The first byte of a joined key's entry. The tuple follows, once there is one.
const ORPHAN: u8 = 0;
const ADOPTED: u8 = 1;
/// The sinks have been told to delete the row under the joined key.
const RENAMED: u8 = 2;

pub(super) struct Adopting {
    pub(super) operator: Box<dyn Operator>,
    pub(super) space: Space,
    /// A joined key that needs adopting has at least this many spaces.
    pub(super) parts: usize,
    /// The sinks that hold this node's results as a table.
    pub(super) sinks: Vec<usize>,
    pub(super) is_listed: bool,
}

fn entry_of(space: Space, joined: &[u8]) -> StateKey {
    space.area(Area::Adoption).raw(&[1]).raw(joined)
}

/// The joined key under which a node has the state of `key`, if it has it there.
pub(crate) fn adopted_key(
    space: Space,
    key: &[u8],
    state: &mut dyn State,
) -> Result<Option<Vec<u8>>, StateError> {
    let Some(joined) = tuple::joined(key) else { return Ok(None) };
    let entry = state.get(&entry_of(space, &joined))?;
    Ok(entry
        .is_some_and(|entry| entry == [ORPHAN] || entry.get(1..) == Some(key))
        .then_some(joined))
}

impl Adopting {
    fn is_joined(&self, key: &[u8]) -> bool {
        memchr::memchr_iter(b' ', key).count() >= self.parts && tuple::parts(key).is_none()
    }

    fn note_joined(&self, key: &[u8], state: &mut dyn State) -> Result<(), StateError> {
        let entry = entry_of(self.space, key);
        if self.is_joined(key) && state.get(&entry)?.is_none() {
            state.put(&entry, &[ORPHAN])?;
        }
        Ok(())
    }

    /// Lists some more of the node's keys. Where it has got to is state too, and empty at the end.
    fn list(&mut self, cx: &mut Context<'_>) -> Result<(), StateError> {
        let progress = self.space.area(Area::Adoption).raw(&[0]);
        let from = progress.get(cx.state)?.unwrap_or(vec![0]);
        self.is_listed = from.is_empty();
        if !self.is_listed {
            let (keys, next) = keys_held(cx.node, &from, LISTED_AT_ONCE, cx.state)?;
            keys.iter().try_for_each(|key| self.note_joined(key, cx.state))?;
            cx.state.put(&progress, &next.unwrap_or_default())?;
        }
        Ok(())
    }

    fn inward(&self, key: &[u8], state: &mut dyn State) -> Result<Option<Vec<u8>>, StateError> {
        // Records that were on their way at the upgrade still have joined keys.
        self.note_joined(key, state)?;
        let Some(joined) = adopted_key(self.space, key, state)? else { return Ok(None) };
        let entry = entry_of(self.space, &joined);
        if state.get(&entry)? == Some(&[ORPHAN]) {
            state.put(&entry, &[&[ADOPTED], key].concat())?;
        }
        Ok(Some(joined))
    }

    /// The entry of a joined key that has been adopted.
    fn adoption(&self, key: Option<&[u8]>, state: &mut dyn State) -> Result<Option<Vec<u8>>, Stop> {
        let Some(key) = key.filter(|key| self.is_joined(key)) else { return Ok(None) };
        Ok(entry_of(self.space, key).get(state)?.filter(|entry| entry.len() > 1))
    }

    /// Puts the tuples' own keys on all that the operator gave since there were `late` records.
    fn outward(&self, late: usize, cx: &mut Context<'_>) -> Result<(), Stop> {
        let (mut keys, mut deletes) = (Column::default(), Batch::default());
        for row in cx.given.rows() {
            let Some(mut adoption) = self.adoption(row.key, cx.state)? else {
                keys.push(row.key);
                continue;
            };
            keys.push(Some(&adoption[1..]));
            if std::mem::replace(&mut adoption[0], RENAMED) == ADOPTED {
                cx.state.put(&entry_of(self.space, row.key.unwrap_or_default()), &adoption)?;
                deletes.push(Row { key: row.key, stamp: row.stamp, ..Row::default() });
            }
        }
        cx.given.keys = keys;
        for sink in self.sinks.iter().filter(|_| !deletes.is_empty()) {
            cx.counters.written += deletes.len() as u64;
            cx.output.sinks.push((*sink, deletes.clone()));
        }
        let failed = cx.failures.iter_mut().map(|failed| &mut failed.rejected);
        for rejected in failed.chain(&mut cx.output.late[late..]) {
            if let Some(adoption) = self.adoption(rejected.record.key.as_deref(), cx.state)? {
                rejected.record.key = Some(adoption[1..].into());
            }
        }
        Ok(())
    }
}

impl Operator for Adopting {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let mut keys = Column::default();
        for key in input.keys.iter() {
            let joined = key.map(|key| self.inward(key, cx.state)).transpose()?.flatten();
            keys.push(joined.as_deref().or(key));
        }
        let (own_keys, late) = (std::mem::replace(&mut input.keys, keys), cx.output.late.len());
        let handled = self.operator.receive(input, cx);
        if !input.is_empty() {
            input.keys = own_keys;
        }
        self.outward(late, cx).and(handled)
    }

    fn advance(&mut self, progress: Progress, cx: &mut Context<'_>) -> Result<usize, Stop> {
        if !self.is_listed {
            return Ok(self.list(cx).map(|()| 1)?);
        }
        let late = cx.output.late.len();
        let done = self.operator.advance(progress, cx);
        self.outward(late, cx).and(done)
    }

    fn outgoing(&self, incoming: Progress, cx: &Context<'_>) -> Progress {
        self.operator.outgoing(incoming, cx)
    }

    fn deadline(&self) -> Option<Time> {
        self.operator.deadline()
    }
}
