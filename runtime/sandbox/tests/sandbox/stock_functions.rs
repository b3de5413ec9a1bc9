use brooklet_engine::function::{Event, Function, Groups, TimerKind};
use brooklet_record::batch::{Batch, Row};
use brooklet_record::time::Time;
use serde_json::{Value, json};

use crate::harness::{
    aggregate, batch, finish, fold, nothing, records, row, start, transform, values,
};

fn reading(measurement: f64) -> String {
    json!({"sensorId": "PS004X", "timestamp": 1_547_894_620_423_i64, "measurement": measurement})
        .to_string()
}

#[test]
fn readings_are_summarised_across_merges() {
    let [a, b, c] = [1.5, -1.0, 4.0].map(reading);
    let expected = json!({
        "sensorId": "PS004X", "windowStart": 0, "windowEnd": 10_000,
        "count": 3, "sum": 4.5, "min": -1.0, "max": 4.0, "avg": 1.5,
    });
    assert_eq!(
        aggregate(&mut start("sensor-aggregator/summary", Value::Null), &[&[&a, &b], &[], &[&c]]),
        [expected]
    );
}

#[test]
fn floats_come_back_bit_for_bit() {
    let bits = (1..=2000_u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let floats: Vec<_> = bits.map(f64::from_bits).filter(|float| float.is_finite()).collect();
    let readings: Vec<_> = floats.iter().copied().map(reading).collect();
    let batch: Batch = readings.iter().map(|reading| row(reading)).collect();
    let count = batch.len() as u32;
    let groups = Groups { rows: (0..count).collect(), ends: (1..=count).collect() };

    let mut summary = start("sensor-aggregator/summary", Value::Null);
    let folded =
        summary.fold(&floats.iter().map(|_| None).collect(), records(&batch), &groups).unwrap();
    let results = values(&finish(&mut summary, &folded.accumulators));
    assert_eq!(
        results.iter().map(|result| result["sum"].as_f64().unwrap()).collect::<Vec<_>>(),
        floats
    );
}

#[test]
fn bad_readings_fail_alone() {
    let good = reading(1.0);
    let rows = [row(&good), row(&good[..20]), Row { value: Some(b"\xff"), ..row("") }, row(&good)];
    let mut summary = start("sensor-aggregator/summary", Value::Null);
    let folded = fold(&mut summary, &nothing(), &rows.into_iter().collect()).unwrap();
    assert_eq!(folded.failures.iter().map(|failure| failure.index).collect::<Vec<_>>(), [1, 2]);
    assert_eq!(values(&finish(&mut summary, &folded.accumulators))[0]["count"], 2);
}

#[test]
fn count_takes_any_payload_and_retracts() {
    let mut rows = [row("{"), row(""), Row { value: Some(b"\xff"), ..row("") }, row("{")];
    rows[3].stamp.retracted = true;
    let mut count = start("toolkit/count", Value::Null);
    let folded = fold(&mut count, &nothing(), &rows.into_iter().collect()).unwrap();
    let expected = json!({"key": "k", "windowStart": 0, "windowEnd": 10_000, "count": 2});
    assert_eq!(values(&finish(&mut count, &folded.accumulators)), [expected]);
}

#[test]
fn stats_top_and_where_read_a_dotted_field() {
    let [low, high, none] = [r#"{"a":{"b":1}}"#, r#"{"a":{"b":3.0}}"#, r#"{"a":null}"#];
    let mut stats = start("toolkit/stats", json!({"field": "a.b"}));
    assert_eq!(aggregate(&mut stats, &[&[low, none], &[high]])[0]["avg"], 2.0);
    assert!(aggregate(&mut stats, &[&[none]]).is_empty());

    let mut top = start("toolkit/top", json!({"field": "a.b", "n": 1}));
    let expected =
        json!({"key": "k", "windowStart": 0, "windowEnd": 10_000, "top": [{"a": {"b": 3.0}}]});
    assert_eq!(aggregate(&mut top, &[&[low, none], &[high]]), [expected]);

    let mut above = start("toolkit/where", json!({"field": "a.b", "above": 2}));
    let outputs = transform(&mut above, &[low, high, none, "{"]).unwrap();
    assert_eq!((outputs.parents, outputs.values, outputs.failures[0].index), (vec![1], None, 3));
}

#[test]
fn pair_keeps_both_sides_as_written() {
    let rows = [
        Row { partner: Some(b"1.10"), ..row("\"l\"") },
        row("1"),
        Row { value: None, partner: Some(b"2"), ..row("") },
    ];
    let outputs =
        start("toolkit/pair", Value::Null).join(records(&rows.into_iter().collect())).unwrap();
    let expected = br#"{"left":"l","right":1.10}{"left":1,"right":null}{"left":null,"right":2}"#;
    assert_eq!(outputs.values.unwrap().data(), expected);
}

#[test]
fn dedupe_remembers_a_key_until_its_timer() {
    let mut dedupe = start("toolkit/dedupe", json!({"within": "30s"}));
    let mut call = |states, payload, timer| {
        dedupe
            .process(states, records(&batch(&[payload])), &[Event { slot: 0, timer }], Time(0))
            .unwrap()
    };
    let empty = nothing();
    let first = call(&empty, "not json", None);
    assert_eq!(first.outputs.values.unwrap().data(), b"not json");
    assert_eq!(first.timers[0].time, Time(61_000));
    let second = call(&first.states, "again", None);
    assert!(second.outputs.parents.is_empty());
    assert_eq!(call(&second.states, "", Some((TimerKind::Event, Time(61_000)))).states, empty);
}

#[test]
fn pollution_lines_become_an_alert() {
    let lines = ["2016-06-01T02:46:00Z,70", "1464749162000,82"];
    let decoded = transform(&mut start("pollution-alert/decode", Value::Null), &lines).unwrap();
    assert_eq!(decoded.times, Some(vec![1_464_749_160_000, 1_464_749_162_000]));
    let readings: Vec<_> = values(&decoded).iter().map(Value::to_string).collect();
    let means = aggregate(
        &mut start("pollution-alert/mean", Value::Null),
        &[&[&readings[0]], &[&readings[1]]],
    );
    assert_eq!(means, [json!({"windowEnd": 10_000, "mean": 76.0, "count": 2})]);
    let alerts =
        transform(&mut start("pollution-alert/alert", Value::Null), &[&means[0].to_string()]);
    assert_eq!(alerts.unwrap().parents, [0]);
}

#[test]
fn someone_left_behind_has_no_alibi() {
    let decoded = transform(
        &mut start("alibi-detector/decode", Value::Null),
        &["k:Plum", "k:Scarlet", "k:Plum"],
    );
    let presences: Vec<_> = values(&decoded.unwrap()).iter().map(Value::to_string).collect();
    let mut rows: Vec<_> = presences.iter().map(|presence| row(presence)).collect();
    rows[2].stamp.retracted = true;
    let mut occupants = start("alibi-detector/occupants", Value::Null);
    let folded = fold(&mut occupants, &nothing(), &rows.into_iter().collect()).unwrap();
    let room = values(&finish(&mut occupants, &folded.accumulators))[0].to_string();
    let alone = transform(&mut start("alibi-detector/alone", Value::Null), &[&room]).unwrap();
    assert_eq!(values(&alone), [json!({"room": "k", "person": "Scarlet"})]);
}
