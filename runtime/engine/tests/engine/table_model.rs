//! Which row of a key a table holds, against a model that sorts them all.

use std::collections::BTreeMap;

use brooklet_engine::Skip;
use brooklet_record::Record;
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::harness::{Delivery, NOW, Run, pipeline, record, seeded};

const DAY: i64 = 86_400_000;
const CHANGES: &str =
    "table = true\nvalue = 'after'\nkey = 'id'\ntime = 'at'\ntime_format = 'micros'";
const COPY: &str = "[steps.out]\nfrom = 'in'\nfilter = 't/positive'";

/// Times are microseconds, and `None` deletes.
fn change(id: u8, at: i64, version: Option<usize>) -> Record {
    let row = |version: usize| json!({ "id": id, "version": version });
    record("", NOW, json!({ "before": { "id": id }, "after": version.map(row), "at": at }))
}

/// A change's partition, key and time, and whether it deletes.
type Change = (usize, u8, i64, bool);

fn model(changes: &[Change]) -> BTreeMap<String, Value> {
    let (mut highest, mut ranked) = (BTreeMap::new(), Vec::new());
    for (offset, &(partition, id, at, deletes)) in changes.iter().enumerate() {
        let counts_as = highest.entry((partition, id)).or_insert(at);
        *counts_as = at.max(*counts_as);
        ranked.push((*counts_as, partition, offset, id, deletes));
    }
    ranked.sort_unstable();
    let winners: BTreeMap<_, _> =
        ranked.into_iter().map(|(_, _, offset, id, deletes)| (id, (offset, deletes))).collect();
    let rows = winners.into_iter().filter(|(_, (_, deletes))| !deletes);
    rows.map(|(id, (offset, _))| (id.to_string(), json!({ "id": id, "version": offset }))).collect()
}

fn input(changes: &[Change]) -> Vec<(usize, Record)> {
    let of = |(offset, &(partition, id, at, deletes)): (usize, &Change)| {
        (partition, change(id, at, (!deletes).then_some(offset)))
    };
    changes.iter().enumerate().map(of).collect()
}

proptest! {
    #![proptest_config(seeded(200))]

    /// Times are at random, so clocks step back all the time, and many share a millisecond.
    #[test]
    fn a_rekeyed_table_ends_as_the_model_does(
        changes in vec((0_usize..3, 0_u8..3, (0_i64..12).prop_map(|it| it * 400), prop::bool::weighted(0.3)), 1..30),
        (tasks, batch, restarts) in (1_u32..4, 1_usize..5, any::<bool>()),
    ) {
        let ordered = "[steps.out]\nfrom = 'in'\ntable = true\nordered = true";
        for (source, steps) in [("", COPY), ("grace = '0s'", ordered), ("grace = '1s'", ordered)] {
            let mut run = Run::spread(&pipeline(&format!("{CHANGES}\n{source}"), steps), tasks, 3);
            run.deliver(&input(&changes), Delivery { batch, restarts, call_bytes: 1 << 20 });
            prop_assert_eq!(run.table(), model(&changes), "{} {}", source, steps);
            prop_assert!(run.seen.late.is_empty() && run.seen.failed.is_empty());
        }
    }

    /// As when the topic has grown, and its partitions are then read in any order.
    #[test]
    fn a_row_keeps_one_key_whatever_partitions_its_changes_are_in(
        changes in vec((0_usize..3, 0_u8..4, prop::option::weighted(0.7, 0_u8..3), any::<bool>()), 1..30),
        (first, tasks, later_tasks, cut) in (0_usize..3, 1_u32..4, 1_u32..4, 0_usize..30),
    ) {
        let (mut input, mut rows) = (Vec::new(), BTreeMap::new());
        for (time, (partition, id, mailbox, is_compacted)) in (0..).zip(changes) {
            let (key, row) = (json!({ "id": id }), mailbox.map(|it| json!({ "id": id, "email": format!("{id}-{it}") })));
            let event = json!({ "before": row.is_none().then_some(&key), "after": row });
            let values = (row.is_some() || !is_compacted).then_some(event).into_iter().chain(row.is_none().then_some(Value::Null));
            input.extend(values.map(|value| (partition, record(&key.to_string(), time, value))));
            rows.insert(id, row);
        }
        input.sort_by_key(|(partition, _)| (partition + first) % 3);
        let text = pipeline("table = true\nvalue = 'after'\nkey = 'email'", COPY);
        let mut run = Run::spread(&text, tasks, 3);
        for (index, (partition, change)) in input.into_iter().enumerate() {
            if index == cut {
                run = run.moved(&text, later_tasks, &[]).unwrap();
            }
            run.feed(partition, [change]);
        }
        let by_email = |row: Value| (row["email"].as_str().unwrap().to_owned(), row);
        prop_assert_eq!(run.finish().table(), rows.into_values().flatten().map(by_email).collect());
        prop_assert!(run.seen.failed.is_empty() && run.seen.late.is_empty());
    }

    #[test]
    fn so_does_one_under_its_kafka_key(
        changes in vec((0_usize..3, 0_u8..3, (0_i64..12).prop_map(|it| it * 1000), prop::bool::weighted(0.3)), 1..30),
        (tasks, batch, restarts) in (1_u32..4, 1_usize..5, any::<bool>()),
    ) {
        let row = |(offset, &(partition, id, at, deletes)): (usize, &Change)| {
            let value = (!deletes).then(|| json!({ "id": id, "version": offset }));
            (partition, record(&id.to_string(), at, value))
        };
        let mut run = Run::spread(&pipeline("table = true", COPY), tasks, 3);
        run.deliver(&Vec::from_iter(changes.iter().enumerate().map(row)), Delivery { batch, restarts, call_bytes: 1 << 20 });
        prop_assert_eq!(run.table(), model(&changes));
    }

    #[test]
    fn in_place_the_later_offset_wins_even_in_an_ordered_step(
        rows in vec((0_u8..3, 0_i64..12, prop::bool::weighted(0.3)), 1..20),
    ) {
        let steps = "[steps.out]\nfrom = 'in'\ntable = true\nordered = true";
        let mut run = Run::new(&pipeline("grace = '4ms'", steps));
        let mut expected = BTreeMap::new();
        for (offset, (id, time, deletes)) in rows.into_iter().enumerate() {
            let value = if deletes { Value::Null } else { offset.into() };
            run.feed(0, [record(&id.to_string(), time, value.clone())]);
            expected.insert(id.to_string(), value);
        }
        expected.retain(|_, value| !value.is_null());
        prop_assert_eq!(run.finish().table(), expected);
    }
}

#[test]
fn a_deletes_marker_is_forgotten_and_a_row_that_it_might_have_kept_out_is_late() {
    let mut run = Run::spread(&pipeline(CHANGES, COPY), 1, 2);
    run.feed(0, (1..=100).flat_map(|id| [change(id, 1_000, Some(0)), change(id, 5_000, None)]));
    run.wait_until(7 * DAY - 1).feed(1, [change(1, 4_000, Some(1))]);
    assert!(run.local.state_entries() > 100 && run.seen.late.is_empty());

    run.wait_until(7 * DAY).restart();
    assert!(run.local.state_entries() < 5);
    run.feed(1, [change(2, 4_000, Some(2)), change(3, 6_000, Some(3))]);
    run.feed(0, [change(4, 2_000, Some(4))]);
    assert_eq!(run.table().into_keys().collect::<Vec<_>>(), ["3", "4"]);
    assert!(matches!(&run.seen.late[..], [late] if late.reason.contains("delete_retention of 7d")));
}

#[test]
fn a_deleted_row_is_forgotten_with_its_key() {
    let mut run = Run::new(&pipeline("table = true\nvalue = 'after'\nkey = 'email'", COPY));
    let changes = |id: u8| {
        let key = json!({ "id": id }).to_string();
        [json!({ "after": { "id": id, "email": id } }), Value::Null].map(|it| record(&key, NOW, it))
    };
    assert!(run.feed(0, (0..50).flat_map(changes)).local.state_entries() > 200);
    assert!(run.wait_until(7 * DAY).local.state_entries() < 5);
}

#[test]
fn a_delete_never_removes_another_row() {
    let event = |id: u8, before: Value, after: Value| {
        record(&json!({ "id": id }).to_string(), NOW, json!({ "before": before, "after": after }))
    };
    let customer = |id: u8| json!({ "id": id, "mail": "x" });
    let mut run = Run::new(&pipeline("table = true\nvalue = 'after'\nkey = 'mail'", COPY));
    run.feed(0, [1, 2].map(|id| event(id, Value::Null, customer(id))));
    assert_eq!(run.feed(0, [event(1, customer(1), Value::Null)]).table()["x"], customer(2));
    let skipped = run.local.step_counters().into_values().flat_map(|step| step.skipped.iter());
    assert_eq!(skipped.collect::<Vec<_>>(), [(Skip::OtherRow, 1)]);
    assert!(run.feed(0, [event(2, customer(2), Value::Null)]).table().is_empty());
}

#[test]
fn a_delete_does_not_take_the_envelopes_own_id_for_the_rows() {
    let text = pipeline("table = true\nvalue = 'after'\nkey = 'id'", COPY);
    let mut run = Run::new(&text);
    run.feed(0, [record("", NOW, json!({ "id": 1, "after": { "id": 2 } }))]).restart();
    run.feed(0, [record("", NOW, json!({ "id": 2, "after": null }))]);
    assert_eq!(run.table().len(), 1);
    assert!(run.seen.failed[0].reason.contains("the record is a delete"));

    // Where rows have no such field, the envelope's is the key of all changes alike.
    let mut run = Run::new(&text);
    run.feed(
        0,
        [json!({}), Value::Null].map(|after| record("", NOW, json!({ "id": 1, "after": after }))),
    );
    assert_eq!(run.take(), ["1 {}", "1 null"]);
}

#[test]
fn a_step_that_makes_a_table_finds_a_tombstones_key_in_the_kafka_key() {
    let mut run = Run::new(&pipeline("", "[steps.out]\nfrom = 'in'\ntable = true\nkey = 'id'"));
    let key = r#"{"schema":{},"payload":{"id":7}}"#;
    assert_eq!(
        run.feed(0, [record(key, 5, json!({ "id": 7 })), record(key, 4, ())]).take(),
        [r#"7 {"id":7}"#, "7 null"]
    );
}

#[test]
fn a_stream_finds_the_rows_that_came_before_it_in_its_own_source() {
    let steps = "[steps.rows]\nfrom = 'in'\nmap = 't/side'\nparams = { side = 'row' }\n\
                 [steps.events]\nfrom = 'in'\nmap = 't/side'\nparams = { side = 'event' }\n\
                 [steps.table]\nfrom = 'rows'\ntable = true\nkey = 'id'\n\
                 [steps.out]\nfrom = 'events'\nwith = 'table'\nkey = 'id'\njoin = 't/pair'\nkind = 'inner'";
    let mut run = Run::spread(&pipeline("", steps), 3, 1);
    let of = |side: &str, id: u8| record("", 1, json!({ "side": side, "value": { "id": id } }));
    run.feed(0, (0..10).flat_map(|id| [of("event", id), of("row", id), of("event", id)]));
    assert_eq!((run.take().len(), run.local.counters().missed), (10, 10));
}

#[test]
fn a_row_is_followed_through_a_table_that_has_another_key_than_its_primary_key() {
    let row = |email: &str| json!({ "id": 1, "email": email });
    let event = |before: Value, after: Value| json!({ "before": before, "after": after });
    let (none, only_id) = (Value::Null, json!({ "id": 1, "email": "" }));
    let wrapped = r#"{"schema":{},"payload":{"id":1}}"#;
    for (kafka_key, before_update, delete) in [
        (r#"{"id":1}"#, row("a"), event(row("b"), Value::Null)),
        (r#"{"id":1}"#, none.clone(), event(only_id.clone(), Value::Null)),
        (wrapped, none.clone(), event(only_id, Value::Null)),
        (r#"{"id":1}"#, none.clone(), none.clone()),
        ("1", json!({ "email": "a" }), none.clone()),
    ] {
        let mut run =
            Run::spread(&pipeline("table = true\nvalue = 'after'\nkey = 'email'", COPY), 3, 1);
        let change = |value: Value| [record(kafka_key, NOW, value)];
        run.feed(0, change(event(Value::Null, row("a")))).restart();
        run.feed(0, change(event(before_update, row("b"))));
        assert_eq!(Vec::from_iter(run.table().into_keys()), ["b"], "{kafka_key}");
        run.feed(0, change(delete)).feed(0, change(Value::Null));
        assert!(run.table().is_empty() && run.seen.failed.is_empty(), "{kafka_key}");
    }
}
