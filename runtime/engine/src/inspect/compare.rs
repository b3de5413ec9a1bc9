//! Where the outputs of two runs differ.

use std::collections::BTreeMap;

use brooklet_record::Record;
use brooklet_record::time::Time;

use super::trial::Written;

/// The records that two runs gave one sink.
#[derive(Debug, Default)]
pub struct Comparison<'a> {
    pub same: u64,
    /// The current run's record and the candidate's. At most one is absent.
    pub differences: Vec<(Option<&'a Record>, Option<&'a Record>)>,
}

/// What makes two records each other's counterpart.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Cause<'a> {
    Input(&'a (String, u32, i64)),
    Group(Option<(Time, Time)>, Option<&'a [u8]>),
}

fn bounds(record: &Record) -> Option<(Time, Time)> {
    record.window.map(|window| (window.start, window.end))
}

/// By sink. Order is not compared, since it is not promised across keys.
pub fn compare<'a>(
    current: &'a [Written],
    candidate: &'a [Written],
) -> BTreeMap<&'a str, Comparison<'a>> {
    let mut groups: BTreeMap<_, [Vec<&Record>; 2]> = BTreeMap::new();
    for (run, written) in [current, candidate].into_iter().enumerate() {
        for Written { sink, origin, record } in written {
            let group = || Cause::Group(bounds(record), record.key.as_deref());
            let cause = origin.as_ref().map_or_else(group, Cause::Input);
            groups.entry((sink.as_str(), cause)).or_default()[run].push(record);
        }
    }
    let mut sinks: BTreeMap<_, Comparison<'_>> = BTreeMap::new();
    for ((sink, _), [current, candidate]) in groups {
        let (removed, added) = (without(&current, &candidate), without(&candidate, &current));
        let comparison = sinks.entry(sink).or_default();
        comparison.same += (current.len() - removed.len()) as u64;
        let pair = |index| (removed.get(index).copied(), added.get(index).copied());
        comparison.differences.extend((0..removed.len().max(added.len())).map(pair));
    }
    sinks
}

/// `records`, less one for each equal record among `others`.
fn without<'a>(records: &[&'a Record], others: &[&'a Record]) -> Vec<&'a Record> {
    let contents = |it: &'a Record| (&it.key, &it.value, &it.headers, it.time, bounds(it));
    let mut unmatched: BTreeMap<_, usize> = BTreeMap::new();
    others.iter().for_each(|other| *unmatched.entry(contents(other)).or_default() += 1);
    let is_extra = |record: &&'a Record| match unmatched.get_mut(&contents(record)) {
        Some(count) if *count > 0 => {
            *count -= 1;
            false
        }
        _ => true,
    };
    records.iter().copied().filter(is_extra).collect()
}
