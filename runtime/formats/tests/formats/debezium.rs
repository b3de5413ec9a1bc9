use brooklet_formats::debezium::is_unavailable;
use brooklet_formats::{Format, Part};
use brooklet_json::Json;
use brooklet_record::Record;
use serde_json::json;

use crate::harness::{Topic, framed, plain};

#[test]
fn mongodbs_documents_come_out_of_their_string() {
    let mut topic = Topic::of(Part::Value, plain(Format::Json));
    topic.read.is_debezium = true;
    let document = r#"{"_id": {"$oid": "5f"}, "n": {"$numberLong": "9007199254740993"}, "at": [{"$date": 1}],
        "p": {"$numberDecimal": "1.50"}, "x": {"$numberDouble": "NaN"}, "b": {"$binary": "AQ==", "$type": "00"}}"#;
    let plain = r#"{"_id":"5f","n":9007199254740993,"at":["1970-01-01T00:00:00.001Z"],"p":1.50,"x":"NaN","b":"AQ=="}"#;
    let event = json!({ "before": null, "after": document, "op": "c" });
    for text in [json!({ "schema": null, "payload": event }), event] {
        let read = topic.read(text.to_string().as_bytes()).unwrap();
        assert_eq!(read, format!(r#"{{"before":null,"after":{plain},"op":"c"}}"#));
    }
    assert!(topic.read(br#"{"after": "{"}"#).unwrap_err().contains(r#""after" is not valid JSON"#));
}

#[test]
fn a_key_is_one_key_however_its_converter_wrote_it() {
    let schema = r#"{"type": "record", "name": "k", "fields": [{"name": "id", "type": "int"}]}"#;
    let mut topic = Topic::new(Format::Avro, schema);
    topic.read.is_debezium = true;
    let wrapped = br#"{"schema": {"type": "struct", "fields": []}, "payload": {"id": 7}}"#;
    for key in [&framed(b"\x0e")[..], wrapped, br#"{ "id": 7 }"#] {
        let tombstone = |key: &[u8]| Record { key: Some(key.into()), ..Record::default() };
        assert_eq!(topic.read_record(&tombstone(key)).unwrap(), tombstone(br#"{"id":7}"#));
    }
}

#[test]
fn the_placeholder_is_known_in_each_type() {
    const TEXT: &str = "__debezium_unavailable_value";
    let each_byte = |spell: fn(u8) -> serde_json::Value| TEXT.bytes().map(spell).collect();
    let unavailable = [
        json!(TEXT),
        json!([TEXT]),
        json!("X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="),
        json!(["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]),
        json!({ TEXT: TEXT }),
        json!(json!({ TEXT: TEXT }).to_string()),
        each_byte(|byte| json!(byte)),
        each_byte(|byte| json!(f64::from(byte))),
        each_byte(|byte| json!(format!("1970-01-01T00:00:00.{byte:06}Z"))),
    ];
    let ordinary =
        [json!(format!("see {TEXT}")), json!([]), json!([95]), json!({}), json!(95), json!("")];
    for (values, expected) in [(&unavailable[..], true), (&ordinary, false)] {
        for text in values.iter().map(ToString::to_string) {
            assert_eq!(is_unavailable(Json::parse(text.as_bytes()).unwrap()), expected, "{text}");
        }
    }
}
