use brooklet_formats::{Format, Part};

use crate::harness::{Topic, pinned, plain};

fn without_schema() -> Topic {
    Topic::of(Part::Value, plain(Format::ConnectJson))
}

#[test]
fn logical_types_and_maps_become_plain_json() {
    let schema = r#"{"type":"struct","fields":[
        {"field":"n","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},
        {"field":"v","type":"struct","name":"io.debezium.data.VariableScaleDecimal",
            "fields":[{"field":"scale","type":"int32"},{"field":"value","type":"bytes"}]},
        {"field":"at","type":"int64","optional":true,"name":"io.debezium.time.Timestamp"},
        {"field":"by","type":"map","keys":{"type":"int32"},"values":{"type":"int64","name":"io.debezium.time.MicroTime"}}]}"#;
    let payload = r#"{"n":"BNI=","v":{"scale":3,"value":"/w=="},"at":1,"by":[[5,1]]}"#;
    let plain =
        r#"{"n":12.34,"v":-0.001,"at":"1970-01-01T00:00:00.001Z","by":{"5":"00:00:00.000001"}}"#;
    let topic = Topic::new(Format::ConnectJson, schema);
    assert_eq!(
        topic.read(format!(r#"{{"schema":{schema},"payload":{payload}}}"#).as_bytes()).unwrap(),
        plain
    );
    assert!(topic.write(plain).unwrap().ends_with(format!(r#","payload":{payload}}}"#).as_bytes()));
}

#[test]
fn only_the_wrapper_is_taken() {
    let read = |text: &str| without_schema().read(text.as_bytes());
    assert_eq!(read(r#"{"payload": {"a": 1}, "schema": null}"#).unwrap(), r#"{"a": 1}"#);
    assert_eq!(read(r#"{"schema": null, "payload": null}"#).unwrap(), "null");
    assert!(read(r#"{"a": 1}"#).unwrap_err().contains(r#"a "schema" and a "payload""#));
    assert!(read(r#"{"schema": {"type": "text"}, "payload": 1}"#).unwrap_err().contains("no type"));
}

#[test]
fn without_a_file_each_value_gets_a_schema_that_loses_nothing() {
    let json = r#"{"a":1,"b":[1.5,2.0],"c":null,"d":[{"e":true,"f":null},{"e":null,"f":"x"}],"g":12345678901234567890.12}"#;
    assert_eq!(without_schema().through(json), json);
    without_schema().refuses(r#"{"a": [1, "x"]}"#, r#""a" holds values of several types"#);
}

#[test]
fn an_avro_file_serves_unless_connect_lacks_its_types() {
    let record = |of: &str| {
        format!(r#"{{"type": "record", "name": "r", "fields": [{{"name": "a", "type": {of}}}]}}"#)
    };
    let topic = Topic::new(
        Format::ConnectJson,
        &record(r#"["null", {"type": "int", "logicalType": "date"}]"#),
    );
    let written = String::from_utf8(topic.write(r#"{"a": "1970-01-03"}"#).unwrap()).unwrap();
    assert!(
        written.contains("org.apache.kafka.connect.data.Date") && written.ends_with(r#"{"a":2}}"#)
    );
    for (of, words) in [(r#"["int", "string"]"#, "no unions"), (r#"["null", "r"]"#, "no recursive")]
    {
        assert!(pinned(Format::ConnectJson, &[("a", &record(of))]).unwrap_err().contains(words));
    }
}
