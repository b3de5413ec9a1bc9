#![allow(clippy::unwrap_used)]

mod faults;
mod lifecycle;
mod memory;
mod model;

use brooklet_engine::state::State;
use brooklet_store::TaskStore;

type Entries = Vec<(Vec<u8>, Vec<u8>)>;

fn scan(store: &mut TaskStore, start: &[u8], limit: usize) -> Entries {
    let mut found = Vec::new();
    let mut visit = |key: &[u8], value: &[u8]| {
        found.push((key.to_vec(), value.to_vec()));
        found.len() < limit
    };
    store.scan(start, &mut visit).unwrap();
    found
}

/// Adds numbered keys and commits them, at the offset where the numbers end.
fn fill(store: &mut TaskStore, numbers: std::ops::Range<u32>) {
    for number in numbers.clone() {
        store.put(&number.to_be_bytes(), &[7; 40]).unwrap();
    }
    store.commit(numbers.end.into(), b"checkpoint").unwrap();
}
