use std::fs;
use std::path::Path;

use brooklet_engine::state::State;
use brooklet_store::Stores;

use crate::fill;

fn damage_tables(store_dir: &Path, damage: impl Fn(&mut Vec<u8>)) {
    for table in fs::read_dir(store_dir.join("tree/tables")).unwrap() {
        let path = table.unwrap().path();
        let mut bytes = fs::read(&path).unwrap();
        damage(&mut bytes);
        fs::write(path, bytes).unwrap();
    }
}

#[test]
fn a_store_that_cannot_be_trusted_opens_empty_and_works() {
    let damages: [fn(&Path); 5] = [
        |dir| fs::write(dir.join("format"), "brooklet-store 2\n").unwrap(),
        |dir| fs::remove_dir_all(dir.join("tree")).unwrap(),
        |dir| fs::write(dir.join("tree/current"), "junk").unwrap(),
        |dir| damage_tables(dir, |bytes| bytes.truncate(100)),
        |dir| damage_tables(dir, |bytes| bytes[10_000] ^= 1),
    ];
    for (case, damage) in damages.into_iter().enumerate() {
        let dir = tempfile::tempdir().unwrap();
        let stores = Stores::open(dir.path(), 1 << 20).unwrap();
        let mut store = stores.task("job/0").unwrap();
        fill(&mut store, 0..1000);
        store.close();
        damage(&dir.path().join("tasks/job@0"));

        let mut store = stores.task("job/0").unwrap();
        assert_eq!((store.position(), store.count_entries().unwrap()), (None, 0), "case {case}");
        fill(&mut store, 0..2);
        store.close();
        assert_eq!(stores.task("job/0").unwrap().count_entries().unwrap(), 2);
    }
}

#[test]
fn a_failed_write_stops_that_store_alone_and_it_reopens_empty() {
    let dir = tempfile::tempdir().unwrap();
    let stores = Stores::open(dir.path(), 1 << 20).unwrap();
    let mut store = stores.task("job/0").unwrap();
    fill(&mut store, 0..1);
    store.close();
    let mut store = stores.task("job/0").unwrap();
    fill(&mut store, 1..3000);
    store.put(b"pending", b"1").unwrap();

    // The write that fails is one that a neighbour asks for, to make room.
    let (tables, aside) = (dir.path().join("tasks/job@0/tree/tables"), dir.path().join("aside"));
    fs::rename(&tables, &aside).unwrap();
    let mut neighbour = stores.task("job/1").unwrap();
    fill(&mut neighbour, 0..3000);
    fs::rename(&aside, &tables).unwrap();

    assert_eq!(neighbour.count_entries().unwrap(), 3000);
    assert!(store.get(b"pending").unwrap_err().to_string().contains("job@0"));
    assert_eq!(store.for_each_change(|key, _| Err(key.to_vec())), Err(b"pending".to_vec()));
    assert!(store.commit(3001, b"").is_err());
    store.close();
    assert_eq!(stores.task("job/0").unwrap().position(), None);
}
