//! Compares what a committed reader sees with what the input alone implies.

use std::collections::BTreeMap;
use std::fmt::Debug;

use brooklet_record::time::Time;

use super::log::Log;

pub(super) const WINDOW_MILLIS: i64 = 2_000;
pub(super) const JOIN_MILLIS: i64 = 1_500;
/// The id of a table's row is this and its key.
pub(super) const ROW_IDS: u64 = 1_000;

#[derive(Clone, Copy)]
pub(super) struct Sent {
    pub(super) id: u64,
    pub(super) key: u64,
    pub(super) group: u64,
    pub(super) time: Time,
}

#[derive(Default)]
pub(super) struct Input {
    pub(super) events: Vec<Sent>,
    pub(super) others: Vec<Sent>,
    /// In topics that come and go.
    pub(super) extras: Vec<Sent>,
    /// The sources' `end`, or [`Time::END`] for none.
    pub(super) end: Time,
}

impl Input {
    pub(super) fn before_end(&self, records: &[Sent]) -> Vec<Sent> {
        records.iter().filter(|it| it.time < self.end).copied().collect()
    }
}

/// A key and its sorted ids.
type Listed = (u64, Vec<u64>);

pub(super) fn read(log: &Log, topic: &str) -> Vec<Listed> {
    let numbers = |bytes: &Option<Vec<u8>>| {
        let text = str::from_utf8(bytes.as_deref().unwrap()).unwrap();
        let mut numbers: Vec<u64> = text.split_whitespace().map(|n| n.parse().unwrap()).collect();
        numbers.sort_unstable();
        numbers
    };
    let partition = (topic.into(), 0);
    log.committed(&partition).map(|it| (numbers(&it.key)[0], numbers(&it.value))).collect()
}

/// The ids of each group of records, under the first part of the group's name.
fn grouped(records: &[Sent], name: impl Fn(&Sent) -> (u64, i64)) -> Vec<Listed> {
    let mut groups: BTreeMap<_, Vec<u64>> = BTreeMap::new();
    records.iter().for_each(|it| groups.entry(name(it)).or_default().push(it.id));
    groups.into_iter().map(|((key, _), ids)| (key, ids)).collect()
}

fn same<T: Ord + Debug>(what: &str, mut found: Vec<T>, mut wanted: Vec<T>) -> Result<(), String> {
    found.sort_unstable();
    wanted.sort_unstable();
    if found == wanted { Ok(()) } else { Err(format!("{what} are {found:?}, not {wanted:?}")) }
}

pub(super) fn check(input: &Input, log: &Log) -> Result<(), String> {
    let (events, extras) = (&input.before_end(&input.events), &input.before_end(&input.extras));
    let singly = |records| grouped(records, |it| (it.key, it.id as i64));
    same("the copies", read(log, "copies"), [singly(events), singly(extras)].concat())?;
    let mut totals: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
    for (key, ids) in read(log, "totals") {
        let before = totals.insert(key, ids.clone()).unwrap_or_default();
        if before.len() >= ids.len() || before.iter().any(|id| !ids.contains(id)) {
            return Err(format!("the total of key {key} went from {before:?} to {ids:?}"));
        }
    }
    same("the totals", totals.into_iter().collect(), grouped(events, |it| (it.key, 0)))?;
    check_all_that_needs_no_redrive(input, log)
}

pub(super) fn check_all_that_needs_no_redrive(input: &Input, log: &Log) -> Result<(), String> {
    let (events, others) = (input.before_end(&input.events), input.before_end(&input.others));
    let looked_up = events.iter().map(|it| (it.group, vec![it.id, ROW_IDS + it.group]));
    same("the lookups", read(log, "found"), looked_up.collect())?;
    let pairs = events.iter().flat_map(|one| {
        let is_partner =
            |it: &&Sent| it.key == one.key && (it.time - one.time).0.abs() <= JOIN_MILLIS;
        others
            .iter()
            .filter(is_partner)
            .map(|it| (it.key, vec![it.id.min(one.id), it.id.max(one.id)]))
    });
    same("the pairs", read(log, "pairs"), pairs.collect())?;
    // Where the input has no end, its last record only moves the clocks.
    let last = input.events.last().map(|it| it.id).filter(|_| input.end == Time::END);
    let earlier = Vec::from_iter(events.iter().copied().filter(|it| Some(it.id) != last));
    let windows = grouped(&earlier, |it| (it.group, it.time.0 / WINDOW_MILLIS));
    same("the windows", read(log, "closed"), windows)?;
    let reminded =
        read(log, "reminders").into_iter().flat_map(|(_, ids)| ids).filter(|id| Some(*id) != last);
    same("the reminders", reminded.collect(), earlier.iter().map(|it| it.id).collect())
}
