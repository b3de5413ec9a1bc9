use std::fs;

use brooklet_engine::state::State;
use brooklet_store::Stores;

use crate::{fill, scan};

const CACHE_BYTES: usize = 1 << 20;

#[test]
fn filling_scanning_and_restoring_stay_within_the_bound() {
    let dir = tempfile::tempdir().unwrap();
    let stores = Stores::open(dir.path(), CACHE_BYTES).unwrap();
    let (mut filled, mut restored) = (stores.task("job/0").unwrap(), stores.task("job/1").unwrap());
    for first in (0..30_000).step_by(500) {
        fill(&mut filled, first..first + 500);
        assert!(stores.cached_bytes() <= CACHE_BYTES);
    }
    let mut copy = |key: &[u8], value: &[u8]| {
        restored.restore(key, Some(value)).unwrap();
        assert!(stores.cached_bytes() <= CACHE_BYTES);
        true
    };
    filled.scan(b"", &mut copy).unwrap();
    restored.finish_restore(1, b"", 30_000).unwrap();
    assert_eq!(restored.count_entries().unwrap(), 30_000);
}

#[test]
fn an_idle_store_gives_its_memory_to_a_busy_one() {
    let dir = tempfile::tempdir().unwrap();
    let stores = Stores::open(dir.path(), CACHE_BYTES).unwrap();
    let (mut idle, mut busy) = (stores.task("idle/0").unwrap(), stores.task("busy/0").unwrap());
    let written = |name| dir.path().join("tasks").join(name).exists();
    fill(&mut idle, 0..3000);
    assert!(!written("idle@0"));
    fill(&mut busy, 0..1500);
    assert!(written("idle@0") && !written("busy@0"));
    assert_eq!(scan(&mut idle, b"", usize::MAX).len(), 3000);
}

#[test]
fn short_lived_entries_leave_nothing_behind() {
    let dir = tempfile::tempdir().unwrap();
    let stores = Stores::open(dir.path(), CACHE_BYTES).unwrap();
    let mut store = stores.task("job/0").unwrap();
    for number in 0..20_000u32 {
        fill(&mut store, number..number + 1);
        store.delete(&number.to_be_bytes()).unwrap();
    }
    store.commit(20_000, b"").unwrap();
    assert!(stores.cached_bytes() < 1000);
    assert!(!dir.path().join("tasks/job@0").exists());
}

#[test]
fn a_small_store_never_reads_its_disk_after_opening() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = Stores::open(dir.path(), CACHE_BYTES).unwrap().task("job/0").unwrap();
    fill(&mut store, 0..1000);
    store.close();
    let mut store = Stores::open(dir.path(), CACHE_BYTES).unwrap().task("job/0").unwrap();
    for table in fs::read_dir(dir.path().join("tasks/job@0/tree/tables")).unwrap() {
        fs::write(table.unwrap().path(), "").unwrap();
    }
    assert_eq!(store.get(&[0, 0, 1]).unwrap(), None);
    assert_eq!(scan(&mut store, b"", usize::MAX).len(), 1000);
}

#[test]
fn a_queue_larger_than_the_cache_drains_in_order() {
    let dir = tempfile::tempdir().unwrap();
    let stores = Stores::open(dir.path(), CACHE_BYTES).unwrap();
    let mut store = stores.task("job/0").unwrap();
    fill(&mut store, 0..50_000);
    for number in 0..50_000u32 {
        let (head, _) = scan(&mut store, b"", 1).remove(0);
        assert_eq!(head, number.to_be_bytes());
        store.delete(&head).unwrap();
        if number % 100 == 0 {
            store.commit(50_000 + i64::from(number), b"").unwrap();
        }
    }
    assert_eq!((store.entry_count(), store.count_entries().unwrap()), (0, 0));
}
