//! Joins and regrouping against brute-force readings of the rules, over several partitions.

use std::collections::BTreeMap;

use brooklet_record::Record;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::cases::split_and_join;
use crate::harness::{Run, pipeline, record, seeded, sorted};
use crate::window_model::{Arrival, arrivals, deliveries, inputs};

/// For each record, whether it is on the left, and whether it is a delete where it may be one.
fn roles() -> impl Strategy<Value = Vec<(bool, bool)>> {
    prop::collection::vec((any::<bool>(), prop::bool::weighted(0.25)), 100)
}

fn kinds() -> impl Strategy<Value = &'static str> {
    prop::sample::select(&["inner", "left", "outer"][..])
}

fn keeps(kind: &str, is_left: bool) -> bool {
    kind == "outer" || (kind == "left" && is_left)
}

fn pairs(run: &Run) -> Vec<String> {
    sorted(run.seen.written.iter().map(|written| json!([written.key, written.value])))
}

/// Records on two sources, left and right, each with three partitions. A value is its index.
fn on_two_topics(
    arrivals: &[Arrival],
    roles: &[(bool, bool)],
    deletes: [bool; 2],
) -> Vec<(usize, Record)> {
    let place = |(id, (arrival, (is_left, is_delete))): (usize, (&Arrival, &(bool, bool)))| {
        let side = usize::from(!is_left);
        let value = if *is_delete && deletes[side] { Value::Null } else { json!(id) };
        (3 * side + arrival.partition, record(&arrival.key, arrival.time, value))
    };
    arrivals.iter().zip(roles).enumerate().map(place).collect()
}

fn two_topics(left: &str, right: &str, join: &str) -> String {
    pipeline(
        left,
        &format!(
            "[sources.other]\ntopic = 'other'\n{right}\n[steps.out]\nfrom = 'in'\nwith = 'other'\njoin = 't/pair'\n{join}"
        ),
    )
}

/// The results of a stream join, and the records that are late, given what each record's watermark was.
fn stream_join(
    kind: &str,
    (before, after): (i64, i64),
    arrivals: &[Arrival],
    roles: &[(bool, bool)],
) -> (Vec<String>, Vec<i64>) {
    let wait_end = |id: usize| arrivals[id].time + if roles[id].0 { after } else { before };
    let (mut results, mut matched) = (Vec::new(), vec![false; arrivals.len()]);
    for (id, arrival) in arrivals.iter().enumerate() {
        for other in (0..id)
            .filter(|other| roles[*other].0 != roles[id].0 && arrivals[*other].key == arrival.key)
        {
            let (left, right) = if roles[id].0 { (id, other) } else { (other, id) };
            let is_near = (arrivals[left].time - before..=arrivals[left].time + after)
                .contains(&arrivals[right].time);
            if is_near && wait_end(other) >= arrival.watermark {
                results.push(json!([arrival.key, [left, right]]));
                (matched[id], matched[other]) = (true, true);
            }
        }
    }
    let mut late = Vec::new();
    for (id, arrival) in arrivals.iter().enumerate().filter(|(id, _)| !matched[*id]) {
        match roles[id].0 {
            true if keeps(kind, true) => results.push(json!([arrival.key, [id, null]])),
            false if keeps(kind, false) => results.push(json!([arrival.key, [null, id]])),
            _ if wait_end(id) < arrival.watermark => late.push(id as i64),
            _ => {}
        }
    }
    (sorted(results), late)
}

/// A row's time counts as at least that of its key's earlier rows in its partition.
fn row_time(arrivals: &[Arrival], id: usize, is_row: impl Fn(usize) -> bool) -> i64 {
    let place = |id: usize| (&arrivals[id].key, arrivals[id].partition);
    let so_far = (0..=id).filter(|other| is_row(*other) && place(*other) == place(id));
    so_far.map(|row| arrivals[row].time).max().unwrap()
}

proptest! {
    #![proptest_config(seeded(250))]

    #[test]
    fn streams_split_from_one_topic(kind in kinds(), bounds in (0..12_i64, 0..12_i64), grace in 0..10_i64, tasks in 1..=3_u32, input in inputs(), roles in roles(), delivery in deliveries()) {
        let arrivals = arrivals(&input, grace, true);
        let side = |id: usize| if roles[id].0 { "left" } else { "right" };
        let to_record = |(id, arrival): (usize, &Arrival)| (arrival.partition, record(&arrival.key, arrival.time, json!({ "side": side(id), "value": id })));
        let text = split_and_join(&json!({ "kind": kind, "grace": grace }), &[], &format!("before = '{}ms'\nafter = '{}ms'", bounds.0, bounds.1));
        let mut run = Run::spread(&text, tasks, 3);
        run.deliver(&arrivals.iter().enumerate().map(to_record).collect::<Vec<_>>(), delivery);
        prop_assert_eq!((pairs(&run), run.late_offsets()), stream_join(kind, bounds, &arrivals, &roles));
        prop_assert!(run.local.state_entries() <= tasks as usize, "only sequence counters are left");
    }

    #[test]
    fn streams_of_two_topics_within_grace_pair_whatever_their_order(kind in kinds(), within in 0..12_i64, tasks in 1..=3_u32, input in inputs(), roles in roles(), delivery in deliveries()) {
        let mut arrivals = arrivals(&input, 0, true);
        arrivals.iter_mut().for_each(|arrival| arrival.watermark = i64::MIN);
        let text = two_topics("grace = '25ms'", "grace = '25ms'", &format!("kind = '{kind}'\nwithin = '{within}ms'"));
        let mut run = Run::spread(&text, tasks, 3);
        run.deliver(&on_two_topics(&arrivals, &roles, [false; 2]), delivery);
        prop_assert_eq!((pairs(&run), run.late_offsets()), stream_join(kind, (within, within), &arrivals, &roles));
    }

    #[test]
    fn lookups(kind in prop::sample::select(&["inner", "left"][..]), how in prop::sample::select(&["plain", "broadcast", "ordered"][..]), tasks in 1..=3_u32, input in inputs(), roles in roles(), delivery in deliveries()) {
        let arrivals = arrivals(&input, 0, false);
        let table = format!("table = true\ngrace = '25ms'\nbroadcast = {}", how == "broadcast");
        let mut run = Run::spread(&two_topics("grace = '25ms'", &table, &format!("kind = '{kind}'\nordered = {}", how == "ordered")), tasks, 3);
        run.deliver(&on_two_topics(&arrivals, &roles, [false, true]), delivery);

        let mut ids: Vec<usize> = (0..arrivals.len()).collect();
        if how == "ordered" {
            let rows = |id: usize| !roles[id].0;
            let time = |id| if rows(id) { row_time(&arrivals, id, rows) } else { arrivals[id].time };
            ids.sort_by_key(|id| (time(*id), roles[*id].0));
        }
        let (mut rows, mut expected) = (BTreeMap::new(), Vec::new());
        for id in ids {
            let (key, (is_left, is_delete)) = (&arrivals[id].key, roles[id]);
            if !is_left {
                rows.insert(key, (!is_delete).then_some(id));
            } else if kind == "left" || rows.get(key).is_some_and(Option::is_some) {
                expected.push(json!([key, [id, rows.get(key)]]));
            }
        }
        prop_assert_eq!(pairs(&run), sorted(expected));
    }

    #[test]
    fn tables(kind in kinds(), tasks in 1..=3_u32, input in inputs(), roles in roles(), delivery in deliveries()) {
        let arrivals = arrivals(&input, 0, false);
        let mut run = Run::spread(&two_topics("table = true", "table = true", &format!("kind = '{kind}'")), tasks, 3);
        run.deliver(&on_two_topics(&arrivals, &roles, [true; 2]), delivery);

        let mut rows: BTreeMap<String, [Option<usize>; 2]> = BTreeMap::new();
        for (id, (arrival, (is_left, is_delete))) in arrivals.iter().zip(&roles).enumerate() {
            rows.entry(arrival.key.clone()).or_default()[usize::from(!is_left)] = (!is_delete).then_some(id);
        }
        rows.retain(|_, [left, right]| (left.is_some() && (right.is_some() || keeps(kind, true))) || (right.is_some() && keeps(kind, false)));
        prop_assert_eq!(run.table(), rows.into_iter().map(|(key, row)| (key, json!(row))).collect());
    }

    #[test]
    fn a_rekeyed_table_regroups_by_its_latest_rows(tasks in 1..=3_u32, input in inputs(), groups in prop::collection::vec(0..3_u8, 100), delivery in deliveries()) {
        let arrivals = arrivals(&input, 0, true);
        let row = |id: usize| json!({ "who": arrivals[id].key, "group": groups[id] });
        let records: Vec<_> = arrivals.iter().enumerate().map(|(id, arrival)| (arrival.partition, record("unrelated", arrival.time, row(id)))).collect();
        let steps = "[steps.rows]\nfrom = 'in'\nkey = 'who'\ntable = true\n[steps.out]\nfrom = 'rows'\nkey = 'group'\naggregate = 't/collect'";
        let mut run = Run::spread(&pipeline("", steps), tasks, 3);
        run.deliver(&records, delivery);

        let mut ids: Vec<usize> = (0..arrivals.len()).collect();
        ids.sort_by_key(|id| (row_time(&arrivals, *id, |_| true), arrivals[*id].partition));
        let latest: BTreeMap<_, _> = ids.into_iter().map(|id| (&arrivals[id].key, row(id))).collect();
        let mut members = Vec::new();
        for (group, rows) in run.table() {
            prop_assert!(rows.as_array().unwrap().iter().all(|row| row["group"] == group.parse::<u8>().unwrap()));
            members.extend(rows.as_array().unwrap().clone());
        }
        prop_assert_eq!(sorted(members), sorted(latest.into_values()));
    }
}
