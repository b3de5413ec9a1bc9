use std::time::Duration;

use brooklet_engine::state::State;
use brooklet_store::{Error, Stores};

use crate::{fill, scan};

#[test]
fn closing_saves_what_is_committed_and_nothing_else() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = Stores::open(dir.path(), 1 << 20).unwrap().task("job/0").unwrap();
    assert_eq!(store.position(), None);
    fill(&mut store, 0..3);
    let (position, committed) = (store.position().cloned().unwrap(), scan(&mut store, b"", 9));
    store.put(&0u32.to_be_bytes(), b"uncommitted").unwrap();
    store.delete(&1u32.to_be_bytes()).unwrap();
    store.put(b"new", b"").unwrap();
    store.close();

    let mut store = Stores::open(dir.path(), 1 << 20).unwrap().task("job/0").unwrap();
    assert_eq!((position.offset, &position.checkpoint[..]), (3, &b"checkpoint"[..]));
    assert_eq!(store.position(), Some(&position));
    assert_eq!(store.entry_count(), 3);
    assert_eq!(scan(&mut store, b"", 9), committed);
}

#[test]
fn a_store_and_its_directory_have_one_user_at_a_time() {
    let dir = tempfile::tempdir().unwrap();
    let stores = Stores::open(dir.path(), 1 << 20).unwrap();
    assert!(matches!(Stores::open(dir.path(), 1 << 20), Err(Error::Locked(_))));
    let store = stores.task("job/0").unwrap();
    assert!(matches!(stores.task("job/0"), Err(Error::InUse(_))));
    drop(store);
    stores.task("job/0").unwrap();
    for name in ["", "..", "job@0", &"x".repeat(256)] {
        assert!(matches!(stores.task(name), Err(Error::BadName(_))), "{name}");
    }
}

#[test]
fn only_closed_stores_that_are_old_or_gone_are_removed() {
    let dir = tempfile::tempdir().unwrap();
    let stores = Stores::open(dir.path(), 1 << 20).unwrap();
    let exists = |name| stores.task(name).unwrap().position().is_some();
    for name in ["gone/0", "gone/1", "kept/0"] {
        let mut store = stores.task(name).unwrap();
        fill(&mut store, 0..3);
        store.close();
    }
    let open = stores.task("gone/1").unwrap();
    stores.remove_unused(Duration::from_secs(3600), |name| name.starts_with("gone/"));
    assert!(!exists("gone/0") && exists("kept/0"));
    stores.remove_unused(Duration::ZERO, |_| false);
    drop(open);
    assert!(!exists("kept/0") && exists("gone/1"));
}

#[test]
fn there_is_no_room_unless_the_caches_fit_on_disk() {
    let dir = tempfile::tempdir().unwrap();
    assert!(Stores::open(dir.path(), 1 << 20).unwrap().has_room());
    assert!(!Stores::open(dir.path(), 1 << 55).unwrap().has_room());
}

#[test]
fn the_largest_keys_and_values_survive_and_larger_keys_are_refused() {
    let dir = tempfile::tempdir().unwrap();
    let stores = Stores::open(dir.path(), 1 << 20).unwrap();
    let mut store = stores.task("job/0").unwrap();
    let entries = vec![
        (vec![1; 33 << 10], vec![2; 17 << 20]),
        (vec![2; 33 << 10], vec![]),
        (vec![3; 65_534], vec![4]),
    ];
    for (key, value) in &entries {
        store.put(key, value).unwrap();
    }
    let refusal = store.put(&[3; 65_535], b"").unwrap_err().to_string();
    assert!(refusal.contains("65535 bytes is over the limit"), "{refusal}");
    store.commit(1, b"").unwrap();
    store.close();

    let mut store = stores.task("job/0").unwrap();
    assert_eq!(store.get(&[3; 70_000]).unwrap(), None);
    assert!(scan(&mut store, &[3; 70_000], 9).is_empty());
    for (key, value) in &entries {
        assert!(store.get(key).unwrap() == Some(value));
    }
    assert!(scan(&mut store, b"", 9) == entries);
}
