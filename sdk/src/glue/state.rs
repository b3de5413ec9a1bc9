//! Accumulators and process state: stored as MessagePack, and put back after an error.

use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::spellings::Spellings;
use super::{flat, host};
use crate::Result;

/// A state, and after it the spellings of the numbers in it, if any matter.
pub(super) fn decode<S: Default + DeserializeOwned>(
    stored: Option<&[u8]>,
) -> Result<(S, Spellings)> {
    let Some(mut rest) = stored else { return Ok(Default::default()) };
    if let Some(state) = flat::read(rest) {
        return Ok((state, Spellings::default()));
    }
    let state = rmp_serde::from_read(&mut rest).map_err(|error| {
        format!(
            "the stored state does not fit the function: {error}; \
             give new fields #[serde(default)], or deploy with --reset"
        )
    })?;
    Ok((state, if rest.is_empty() { Spellings::default() } else { rmp_serde::from_slice(rest)? }))
}

/// Appends all that [`decode`] reads.
#[inline]
pub(super) fn store<S: Serialize>(state: &S, spellings: &mut Spellings, out: &mut Vec<u8>) {
    let start = out.len();
    encode(state, out);
    if !spellings.is_empty() {
        spellings.keep_those_in(&out[start..]);
        if !spellings.is_empty() {
            encode(spellings, out);
        }
    }
}

/// Adds a record's spellings to those of the state that is about to take it.
#[inline(never)]
pub(super) fn absorb<S: Serialize>(state: &S, spellings: &mut Spellings, of_record: Spellings) {
    if !of_record.is_empty() {
        // Those that the state has let go must not be taken for rivals.
        if spellings.differs_from(&of_record) {
            store(state, spellings, &mut Vec::new());
        }
        spellings.append(of_record);
    }
}

pub(super) fn encode<S: Serialize>(state: &S, out: &mut Vec<u8>) {
    // Which record made it unwritable is unknown. After a panic the host finds that out.
    if let Err(error) = rmp_serde::encode::write_named(out, state) {
        panic!("the state cannot be stored: {error}");
    }
}

/// A way back to a state's last good value, which costs next to nothing until a row fails.
///
/// Copying the state before each row would take quadratic time. This keeps the state's bytes and
/// the rows applied since. After an error it replays those rows and keeps the new bytes, so no row
/// is replayed twice.
#[derive(Default)]
pub(super) struct Undo<'a> {
    snapshot: Option<Cow<'a, [u8]>>,
    applied: Vec<u32>,
}

impl<'a> Undo<'a> {
    /// Decodes a stored state, and makes it the one to go back to.
    pub(super) fn begin<S: Default + DeserializeOwned>(
        &mut self,
        stored: Option<&'a [u8]>,
    ) -> Result<(S, Spellings)> {
        self.snapshot = stored.map(Cow::Borrowed);
        self.applied.clear();
        decode(stored)
    }

    #[inline]
    pub(super) fn applied(&mut self, row: usize) {
        self.applied.push(row as u32);
    }

    /// Whether any row has succeeded since `begin`.
    pub(super) fn has_changed(&self) -> bool {
        !self.applied.is_empty() || matches!(self.snapshot, Some(Cow::Owned(_)))
    }

    /// Puts `state` back to what it was after the last row that succeeded.
    #[cold]
    pub(super) fn roll_back<S: Default + Serialize + DeserializeOwned>(
        &mut self,
        state: &mut S,
        mut apply: impl FnMut(&mut S, usize) -> Result<()>,
    ) {
        (*state, _) = decode(self.snapshot.as_deref()).unwrap_or_else(|error| {
            panic!("the state cannot be read back after an error: {error}")
        });
        if self.applied.is_empty() {
            return;
        }
        host::muted(|| {
            for row in self.applied.drain(..) {
                if let Err(error) = apply(state, row as usize) {
                    panic!("a record that had succeeded failed when it was run again: {error}");
                }
            }
        });
        let mut snapshot = Vec::new();
        encode(state, &mut snapshot);
        self.snapshot = Some(Cow::Owned(snapshot));
    }
}
