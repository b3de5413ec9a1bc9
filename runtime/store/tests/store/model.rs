//! Random operations, crashes and replays, checked against plain maps.

use std::collections::BTreeMap;

use brooklet_engine::state::State;
use brooklet_store::{Stores, TaskStore};
use fastrand::Rng;

use crate::scan;

type Map = BTreeMap<Vec<u8>, Vec<u8>>;
type Record = (Vec<u8>, Option<Vec<u8>>);

struct Model {
    name: String,
    rng: Rng,
    present: Map,
    committed: Map,
    changelog: Vec<Record>,
}

impl Model {
    /// Few and short, so that keys recur, are prefixes of each other and can be empty.
    fn key(&mut self) -> Vec<u8> {
        (0..self.rng.usize(0..=4)).map(|_| [0, 1, 2, 255][self.rng.usize(..4)]).collect()
    }

    fn step(&mut self, stores: &Stores, mut store: TaskStore) -> TaskStore {
        let key = self.key();
        match self.rng.u32(..1000) {
            0..350 => {
                let value = vec![self.rng.u8(..2); [0, 1, 1, 90][self.rng.usize(..4)]];
                store.put(&key, &value).unwrap();
                self.present.insert(key, value);
            }
            350..450 => {
                store.delete(&key).unwrap();
                self.present.remove(&key);
            }
            450..500 => {
                for (head, _) in self.check_scan(&mut store, key, 1) {
                    store.delete(&head).unwrap();
                    self.present.remove(&head);
                }
            }
            500..750 => {
                assert_eq!(store.get(&key).unwrap(), self.present.get(&key).map(Vec::as_slice));
            }
            750..830 => {
                let prefix = key[..self.rng.usize(..=key.len())].to_vec();
                let mut found = Vec::new();
                let mut note = |key: &[u8], _: &[u8]| {
                    found.extend(key.starts_with(&prefix).then(|| key.to_vec()));
                    key.starts_with(&prefix) && found.len() < 40
                };
                store.scan_prefix(&key, prefix.len(), &mut note).unwrap();
                let later = self.present.range(key..).map(|(key, _)| key.clone());
                let expected = later.take_while(|key| key.starts_with(&prefix)).take(40);
                assert_eq!(found, Vec::from_iter(expected));
            }
            830..920 => {
                let limit = [1, 1, 2, 5, 40][self.rng.usize(..5)];
                self.check_scan(&mut store, key, limit);
            }
            920..975 => self.commit(&mut store),
            975..990 => {
                store.roll_back();
                self.present = self.committed.clone();
            }
            990..994 => assert_eq!(store.count_entries().unwrap(), self.present.len() as u64),
            _ => store = self.reopen(stores, store),
        }
        assert_eq!(store.entry_count(), self.present.len() as u64);
        store
    }

    fn check_scan(&self, store: &mut TaskStore, start: Vec<u8>, limit: usize) -> crate::Entries {
        let found = scan(store, &start, limit);
        let expected = self.present.range(start..).take(limit);
        assert_eq!(found, expected.map(|(k, v)| (k.clone(), v.clone())).collect::<Vec<_>>());
        found
    }

    fn commit(&mut self, store: &mut TaskStore) {
        let mut changes = Vec::new();
        let collected = store.for_each_change(|key, value| {
            changes.push((key.to_vec(), value.map(<[u8]>::to_vec)));
            Ok::<(), ()>(())
        });
        collected.unwrap();
        changes.sort();
        let expected: BTreeMap<_, _> = (self.present.keys().chain(self.committed.keys()))
            .filter(|key| self.present.get(*key) != self.committed.get(*key))
            .map(|key| (key.clone(), self.present.get(key).cloned()))
            .collect();
        assert_eq!(changes, Vec::from_iter(expected));
        assert_eq!(store.changed_bytes() == 0, changes.is_empty());

        self.changelog.extend(changes);
        self.committed = self.present.clone();
        let end = self.changelog.len() as i64;
        store.commit(end, &end.to_be_bytes()).unwrap();
    }

    /// Stops, cleanly or not; lets another node own the task for a while; and comes back.
    fn reopen(&mut self, stores: &Stores, mut store: TaskStore) -> TaskStore {
        if self.rng.u8(..8) == 0 {
            store.wipe().unwrap();
        }
        self.stop(store);
        for _ in 0..[0, 0, 150][self.rng.usize(..3)] {
            let record = (self.key(), self.rng.bool().then(|| vec![9; 30]));
            match &record {
                (key, Some(value)) => self.committed.insert(key.clone(), value.clone()),
                (key, None) => self.committed.remove(key),
            };
            self.changelog.push(record);
        }
        self.present = self.committed.clone();
        loop {
            let mut store = stores.task(&self.name).unwrap();
            let position = store.position().cloned();
            match &position {
                Some(position) => assert_eq!(position.checkpoint, position.offset.to_be_bytes()),
                None => assert_eq!(store.count_entries().unwrap(), 0),
            }
            let tail = &self.changelog[position.as_ref().map_or(0, |it| it.offset as usize)..];
            let interrupted = self.rng.u8(..3) == 0;
            let replayed = if interrupted { self.rng.usize(..=tail.len()) } else { tail.len() };
            for (key, value) in &tail[..replayed] {
                store.restore(key, value.as_deref()).unwrap();
            }
            if !interrupted {
                let (end, count) = (self.changelog.len() as i64, self.committed.len() as u64);
                store.finish_restore(end, &end.to_be_bytes(), count).unwrap();
                assert_eq!(store.count_entries().unwrap(), count);
                return store;
            }
            self.stop(store);
            assert_eq!(stores.task(&self.name).unwrap().position(), position.as_ref());
        }
    }

    fn stop(&mut self, store: TaskStore) {
        if self.rng.bool() { store.close() } else { drop(store) }
    }
}

fn run(stores: &Stores, seed: u64) {
    println!("seed {seed}");
    let mut model = Model {
        name: format!("model/{seed}"),
        rng: Rng::with_seed(seed),
        present: Map::new(),
        committed: Map::new(),
        changelog: Vec::new(),
    };
    let mut store = stores.task(&model.name).unwrap();
    for _ in 0..2500 {
        store = model.step(stores, store);
    }
    model.check_scan(&mut store, Vec::new(), usize::MAX);
}

#[test]
fn a_store_agrees_with_a_map_whatever_its_cache_holds() {
    for (seed, cache_kib) in (0..).zip([4, 12, 20, 28, 40, 1024]) {
        let dir = tempfile::tempdir().unwrap();
        run(&Stores::open(dir.path(), cache_kib << 10).unwrap(), seed);
    }
}

#[test]
fn stores_that_evict_each_others_entries_agree_with_their_maps() {
    let dir = tempfile::tempdir().unwrap();
    let stores = &Stores::open(dir.path(), 64 << 10).unwrap();
    std::thread::scope(|threads| {
        for seed in 100..104 {
            threads.spawn(move || run(stores, seed));
        }
    });
    assert_eq!(stores.cached_bytes(), 0);
}
