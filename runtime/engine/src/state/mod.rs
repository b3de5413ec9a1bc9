//! A task's state: byte strings in key order.
//!
//! Everything that a task must remember, beyond its small checkpoint, is here. Whoever drives the
//! task can therefore save it, roll it back or move it elsewhere without knowing what is in it.

pub(crate) mod entry;
mod memory;
pub(crate) mod space;

pub use memory::MemoryState;

use brooklet_record::wire::Malformed;

/// State could not be read or written. The task must be dropped, and restored from its changelog.
#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("the state store failed: {0}")]
    Store(String),
    #[error("stored state is unreadable: {0}")]
    Malformed(#[from] Malformed),
}

/// An ordered map from bytes to bytes.
pub trait State {
    fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, StateError>;

    /// A hint that these keys are about to be read. In a large state, looking for many at once
    /// overlaps their waits for memory.
    fn anticipate(&mut self, _keys: &[&[u8]]) {}

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<(), StateError>;

    fn delete(&mut self, key: &[u8]) -> Result<(), StateError>;

    /// Visits the entries from `start` on, in key order, for as long as `visit` returns true.
    fn scan(
        &mut self,
        start: &[u8],
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StateError>;

    /// The same, but it may end at any key that does not begin with the first `prefix` bytes of `start`.
    fn scan_prefix(
        &mut self,
        start: &[u8],
        _prefix: usize,
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StateError> {
        self.scan(start, visit)
    }
}

/// Visits every entry in key order. No scan is open meanwhile, so `visit` may use another store.
pub fn for_each_entry<E: From<StateError>>(
    state: &mut dyn State,
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), E>,
) -> Result<(), E> {
    const BYTES_AT_ONCE: usize = 1 << 20;
    let (mut next, mut bytes, mut lengths) = (Some(Vec::new()), Vec::new(), Vec::new());
    while let Some(start) = next.take() {
        bytes.clear();
        state.scan(&start, &mut |key, value| {
            if bytes.len() >= BYTES_AT_ONCE {
                next = Some(key.to_vec());
                return false;
            }
            [key, value].into_iter().for_each(|part| bytes.extend_from_slice(part));
            lengths.push((key.len(), value.len()));
            true
        })?;
        let mut rest = &bytes[..];
        for (key_length, value_length) in lengths.drain(..) {
            let entry;
            (entry, rest) = rest.split_at(key_length + value_length);
            visit(&entry[..key_length], &entry[key_length..])?;
        }
    }
    Ok(())
}
