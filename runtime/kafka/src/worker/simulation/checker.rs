//! Compares what a committed reader sees with what the input alone implies.

use std::collections::BTreeMap;
use std::fmt::Debug;

use super::log::Log;

#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub(super) id: usize,
    pub(super) key: usize,
    pub(super) group: usize,
}

/// A key and its sorted ids.
type Listed = (usize, Vec<usize>);

fn read(log: &Log, topic: &str) -> Vec<Listed> {
    let numbers = |bytes: &Option<Vec<u8>>| {
        let text = str::from_utf8(bytes.as_deref().unwrap()).unwrap();
        let mut numbers: Vec<usize> = text.split_whitespace().map(|n| n.parse().unwrap()).collect();
        numbers.sort_unstable();
        numbers
    };
    let partition = (topic.into(), 0);
    log.committed(&partition).map(|it| (numbers(&it.key)[0], numbers(&it.value))).collect()
}

/// The ids of each group of readings, under the first part of the group's name.
fn grouped(readings: &[Reading], name: impl Fn(&Reading) -> (usize, usize)) -> Vec<Listed> {
    let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    readings.iter().for_each(|reading| groups.entry(name(reading)).or_default().push(reading.id));
    groups.into_iter().map(|((key, _), ids)| (key, ids)).collect()
}

fn same<T: Ord + Debug>(what: &str, mut found: Vec<T>, mut wanted: Vec<T>) -> Result<(), String> {
    found.sort_unstable();
    wanted.sort_unstable();
    if found == wanted { Ok(()) } else { Err(format!("{what} are {found:?}, not {wanted:?}")) }
}

pub(super) fn check(readings: &[Reading], log: &Log) -> Result<(), String> {
    same("the copies", read(log, "copies"), grouped(readings, |it| (it.key, it.id)))?;
    same("the windows", read(log, "closed"), grouped(readings, |it| (it.group, it.id / 10)))?;
    let mut totals: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (key, ids) in read(log, "totals") {
        let before = totals.insert(key, ids.clone()).unwrap_or_default();
        if before.len() >= ids.len() || before.iter().any(|id| !ids.contains(id)) {
            return Err(format!("the total of key {key} went from {before:?} to {ids:?}"));
        }
    }
    same("the totals", totals.into_iter().collect(), grouped(readings, |it| (it.key, 0)))
}
