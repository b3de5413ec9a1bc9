//! Tables of Debezium's events, compared with the database that made them.

use std::collections::BTreeMap;

use brooklet_record::Record;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::harness::{Run, pipeline, plan, record, seeded};

const PARTITIONS: usize = 3;
const UNAVAILABLE: &str = "__debezium_unavailable_value";
const TABLE: &str = "envelope = 'debezium'\ntable = true";
const SAME: &str = "[steps.out]\nfrom = 'in'\nmap = 't/same'";

fn event(id: u8, at: i64, op: &str, after: Value) -> Record {
    let value = json!({ "before": null, "after": after, "op": op, "ts_ms": at });
    record(&json!({ "id": id }).to_string(), at, value)
}

fn truncate(at: i64) -> Record {
    Record { key: None, ..event(0, at, "t", Value::Null) }
}

#[derive(Clone, Copy, Debug)]
enum Statement {
    /// An insert, or an update of every column.
    Write(u8),
    /// An update that leaves the large column alone.
    Touch(u8),
    Delete(u8),
    Truncate,
    /// From now on keys are in other partitions, as under a new key schema.
    Rehash,
}

#[derive(Default)]
struct Database {
    rows: BTreeMap<u8, Value>,
    partitions: [Vec<Record>; PARTITIONS],
    shift: usize,
}

impl Database {
    fn run(&mut self, statement: Statement, at: i64) {
        let mut emit = |id: u8, event| {
            self.partitions[(usize::from(id) + self.shift) % PARTITIONS].push(event)
        };
        match statement {
            Statement::Write(id) => {
                let row = json!({ "id": id, "email": format!("{id}.{at}"), "large": at });
                emit(id, event(id, at, "c", row.clone()));
                self.rows.insert(id, row);
            }
            Statement::Touch(id) => {
                let Some(row) = self.rows.get_mut(&id) else { return };
                row["email"] = json!(format!("{id}.{at}"));
                emit(
                    id,
                    event(
                        id,
                        at,
                        "u",
                        json!({ "id": id, "email": row["email"], "large": UNAVAILABLE }),
                    ),
                );
            }
            Statement::Delete(id) if self.rows.remove(&id).is_some() => {
                let delete = event(id, at, "d", Value::Null);
                emit(id, delete.clone());
                emit(id, Record { value: None, ..delete });
            }
            Statement::Delete(_) => {}
            Statement::Truncate => {
                emit(at as u8, truncate(at));
                self.rows.clear();
            }
            Statement::Rehash => self.shift += 1,
        }
    }
}

fn statement() -> impl Strategy<Value = Statement> {
    prop_oneof![
        6 => (0..6_u8).prop_map(Statement::Write),
        6 => (0..6_u8).prop_map(Statement::Touch),
        2 => (0..6_u8).prop_map(Statement::Delete),
        1 => Just(Statement::Truncate),
        1 => Just(Statement::Rehash),
    ]
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn the_table_ends_as_the_database_does_however_partitions_are_read(
        statements in prop::collection::vec(statement(), 0..40),
        turns in prop::collection::vec((0..PARTITIONS, 1..12_usize), 0..12),
        key in prop::sample::select(vec!["", "id", "email"]),
        (tasks, later_tasks, is_interrupted) in (1..4_u32, 1..4_u32, any::<bool>()),
    ) {
        let mut database = Database::default();
        (1..).zip(statements).for_each(|(at, statement)| database.run(statement, at));
        let setting = if key.is_empty() { String::new() } else { format!("key = '{key}'") };
        let file = pipeline(&format!("{TABLE}\n{setting}"), SAME);
        let mut run = Run::spread(&file, tasks, PARTITIONS as u32);
        if is_interrupted {
            run.local.interrupt_often();
        }
        for (partition, count) in turns {
            let events = &mut database.partitions[partition];
            run.feed(partition, events.drain(..count.min(events.len())));
        }
        let mut run = run.moved(&file, later_tasks, &[]).unwrap();
        for (partition, events) in database.partitions.into_iter().enumerate() {
            run.feed(partition, events);
        }
        let keyed = database.rows.into_iter().map(|(id, row)| match key {
            "" => (json!({ "id": id }).to_string(), row),
            "id" => (id.to_string(), row),
            _ => (row["email"].as_str().unwrap().into(), row),
        });
        prop_assert_eq!(run.finish().table(), keyed.collect());
        prop_assert!(run.seen.written.iter().all(|it| it.value["large"] != UNAVAILABLE));
    }
}

#[test]
fn a_value_that_no_event_has_had_fails_by_name_and_leaves_no_stale_row() {
    let mut run = Run::new(&pipeline(TABLE, SAME));
    let update = event(1, 2, "u", json!({ "n": 2, "bio": UNAVAILABLE }));
    run.feed(0, [event(1, 1, "r", json!({ "n": 1 })), event(2, 1, "r", json!({ "n": 1 }))]);
    run.feed(0, [update, event(2, 2, "u", Value::Null)]);
    assert_eq!(run.finish().table(), BTreeMap::new());
    assert!(run.seen.failed[0].reason.contains(r#"the column "bio""#));
    assert!(run.seen.failed[1].reason.contains("capture.mode"));
}

#[test]
fn a_stream_has_rows_and_deletes_and_fails_what_it_cannot_say() {
    let mut run = Run::new(
        &pipeline("envelope = 'debezium'\ntime = 'ts_ms'", SAME)
            .replace("from = 'out'", "from = 'in'"),
    );
    let flattened = record("1", 5, json!({ "id": 1 }));
    let placeholder = event(1, 3, "u", json!({ "bio": [UNAVAILABLE] }));
    run.feed(0, [event(1, 1, "c", json!({ "n": 1 })), event(1, 2, "d", Value::Null)]);
    run.feed(0, [placeholder, truncate(4), flattened]);
    assert_eq!(run.finish().take(), [r#"{"id":1} {"n":1}"#, r#"{"id":1} null"#]);
    let reasons = ["\"bio\"", "truncate", "no \"op\""];
    assert_eq!(run.seen.failed.len(), reasons.len());
    assert!(run.seen.failed.iter().zip(reasons).all(|(it, words)| it.reason.contains(words)));
}

#[test]
fn a_truncate_of_many_rows_is_done_in_pieces() {
    let mut run = Run::new(&pipeline(TABLE, SAME));
    run.feed(
        0,
        (0..20_000)
            .map(|id| Record { key: Some(id.to_string().into()), ..event(0, 1, "r", json!({})) }),
    );
    run.seen.largest_output = 0;
    run.feed(0, [truncate(2), event(1, 3, "c", json!({}))]);
    assert_eq!(run.finish().table().len(), 1);
    assert!(run.seen.largest_output < 10_000);
}

#[test]
fn a_truncate_that_cannot_be_applied_halts() {
    let mut run = Run::new(&pipeline(&format!("{TABLE}\nkey = 'n'"), SAME));
    run.feed(0, [Record { key: None, ..event(0, 1, "c", json!({ "n": 1 })) }]);
    assert!(run.try_feed(0, [truncate(2)]).unwrap_err().to_string().contains("had no key"));

    let mut run = Run::spread(&pipeline(TABLE, SAME), 1, 2);
    let error = run.feed(0, [event(1, 1, "c", json!({}))]).try_feed(1, [truncate(1)]).unwrap_err();
    assert!(error.to_string().contains("before or after the truncate"));
}

#[test]
fn a_field_joins_with_the_only_column_of_a_primary_key() {
    let file = |key: &str| {
        let join = "[sources.orders]\ntopic = 'orders'\n[steps.out]\nfrom = 'orders'\nwith = 'in'";
        pipeline(TABLE, &format!("{join}\njoin = 't/pair'\nkind = 'inner'\nkey = {key}"))
    };
    let mut run = Run::spread(&file("'customer'"), 2, 1);
    let orders = || (1..=3).map(|customer| record("o", 9, json!({ "customer": customer })));
    run.feed(0, (1..=3).map(|id| event(id, 1, "r", json!({ "id": id }))));
    run.feed(0, [event(2, 2, "d", Value::Null)]).feed(1, orders());
    assert_eq!(Vec::from_iter(run.commit().table().into_keys()), ["1", "3"]);
    assert!(plan(&file("['a', 'b']")).unwrap_err().to_string().contains("object of key columns"));
}

#[test]
fn a_table_cannot_begin_to_apply_events_to_rows_that_it_has_not_kept() {
    let run = Run::new(&pipeline("value = 'after'\ntable = true", SAME));
    let refusal = run.moved(&pipeline(TABLE, SAME), 1, &[]).err().unwrap();
    assert!(refusal.contains("earlier rows it has not kept"), "{refusal}");
}

/// For a `numeric[]` that an update leaves out, Debezium sends null.
#[test]
fn a_null_in_the_place_of_a_large_array_fails_by_name() {
    let change = |before: Value, after: Value| {
        let source = json!({ "connector": "postgresql" });
        [record("1", 1, json!({ "op": "u", "before": before, "after": after, "source": source }))]
    };
    let (large, mut run) = (json!({ "prices": vec![1.25; 500] }), Run::new(&pipeline(TABLE, SAME)));
    for row in [json!({ "prices": [1] }), json!({ "prices": null }), large.clone()] {
        assert_eq!(run.feed(0, change(Value::Null, row.clone())).table()["1"], row);
    }
    for failures in 1..=2 {
        assert!(run.feed(0, change(Value::Null, json!({ "prices": null }))).table().is_empty());
        assert_eq!(run.seen.failed.len(), failures);
    }
    assert!(run.seen.failed[1].reason.contains("\"prices\", or it was set to null"));
    run.feed(0, change(Value::Null, large.clone()))
        .feed(0, change(large, json!({ "prices": null })));
    assert_eq!(run.table()["1"], json!({ "prices": null }));
}
