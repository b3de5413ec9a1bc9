use brooklet_engine::function::{Event, Function, Records, TimerChange, TimerKind};
use brooklet_record::batch::{Batch, Column, Origin, Row, Topics, WindowStamp, headers};
use brooklet_record::time::Time;
use serde_json::{Value, json};

use crate::harness::{batch, nothing, records, row, start, transform, values};

#[test]
fn null_empty_and_binary_values_pass_unchanged() {
    let cells: [Option<&[u8]>; 4] = [None, Some(b""), Some(b"\xff\0"), Some(b"null")];
    let batch: Batch = cells.iter().map(|&value| Row { value, ..Row::default() }).collect();
    let outputs = start("faulty/identity", Value::Null).transform(records(&batch)).unwrap();
    assert_eq!(outputs.values.as_ref(), Some(batch.values()));
}

#[test]
fn a_map_gives_none_one_or_many() {
    let inputs = [r#"{"repeat":0}"#, r#"{"grow":3}"#, r#"{"repeat":2}"#];
    let outputs = transform(&mut start("faulty/obey", Value::Null), &inputs).unwrap();
    assert_eq!(outputs.parents, [1, 2, 2]);
    assert_eq!(
        values(&outputs),
        [json!({"padding": "xxx"}), json!({"copy": 0}), json!({"copy": 1})]
    );
}

#[test]
fn calls_of_the_advised_size_fit_again_and_again() {
    let mut identity = start("faulty/identity", Value::Null);
    let value = "x".repeat(identity.call_bytes());
    for _ in 0..40 {
        assert_eq!(
            transform(&mut identity, &[&value]).unwrap().values.unwrap().data().len(),
            4 << 20
        );
    }
}

#[test]
fn a_function_sees_its_records_metadata() {
    let mut topics = Topics::default();
    let [_, a, b] = ["unused", "a", "b"].map(|name| topics.id(name));
    let mut packed = Vec::new();
    headers::push(&mut packed, b"h", Some(b"v"));
    headers::push(&mut packed, b"n", None);
    let mut rows = [Row { headers: &packed, ..row("") }, Row { key: None, ..row("") }, row("")];
    rows[0].stamp.origin = Some(Origin::at(0, b, 3, 42));
    rows[1].stamp.window = Some(WindowStamp { start: Time(-5), end: Time(5), is_final: false });
    rows[1].stamp.side = 1;
    rows[2].stamp.origin = Some(Origin::at(0, a, 0, 0));

    let batch = rows.into_iter().collect();
    let outputs =
        start("faulty/inspect", Value::Null).transform(Records { batch: &batch, topics: &topics });
    let seen: Vec<_> =
        values(&outputs.unwrap()).iter().map(|seen| seen["record"].clone()).collect();
    let first = json!({
        "key": "k", "time": 1000, "headers": [["h", "v"], ["n", null]],
        "origin": ["b", 3, 42], "window": null, "input": "first",
    });
    let second = json!({
        "key": null, "time": 1000, "headers": [], "origin": null, "window": [-5, 5, false], "input": "second",
    });
    assert_eq!(seen[..2], [first, second]);
    assert_eq!(seen[2]["origin"], json!(["a", 0, 0]));
}

#[test]
fn a_function_sees_nothing_of_the_machine() {
    let [first, second] = [(); 2]
        .map(|()| values(&transform(&mut start("faulty/inspect", Value::Null), &[""]).unwrap()));
    assert_eq!(first, second, "random numbers repeat");
    assert_eq!(
        json!([first[0]["clock"], first[0]["variables"], first[0]["seesFiles"]]),
        json!([0, 0, false])
    );
}

#[test]
fn a_map_sets_keys_headers_and_outputs() {
    let inputs = [r#"{"key":"a","header":"1","to":"right"}"#, r#"{"key":"b"}"#];
    let outputs = transform(&mut start("faulty/route", Value::Null), &inputs).unwrap();
    assert_eq!(outputs.keys, Some([Some(&b"a"[..]), Some(b"b")].into_iter().collect::<Column>()));
    assert_eq!(headers::last(outputs.headers.unwrap().get(0).unwrap(), "h"), Some(&b"1"[..]));
    assert_eq!((outputs.routes, outputs.times), (Some(vec![2, 0]), None));
}

#[test]
fn timers_of_both_kinds_are_set_and_fire() {
    let batch =
        batch(&[r#"{"event_at":7,"wall_after":50}"#, r#"{"event_at":8,"do":"error"}"#, "", ""]);
    let timers =
        [None, None, Some((TimerKind::Event, Time(7))), Some((TimerKind::Wall, Time(150)))];
    let events = timers.map(|timer| Event { slot: 0, timer });
    let processed = start("faulty/remind", Value::Null)
        .process(&nothing(), records(&batch), &events, Time(100))
        .unwrap();
    let set = |kind, time| TimerChange { row: 0, kind, time: Time(time), set: true };
    assert_eq!(processed.timers, [set(TimerKind::Event, 7), set(TimerKind::Wall, 150)]);
    assert_eq!(
        values(&processed.outputs),
        [json!({"key": "k", "at": 7}), json!({"key": "k", "at": 150})]
    );
    assert_eq!((processed.outputs.failures[0].index, processed.states), (1, nothing()));
}
