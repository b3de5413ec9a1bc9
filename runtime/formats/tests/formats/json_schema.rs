use brooklet_formats::{Format, Part};

use crate::harness::{Topic, framed, pinned};

#[test]
fn a_result_is_checked_and_written_as_it_is() {
    let main = r#"{"$id": "https://example.com/order.json", "required": ["id"], "additionalProperties": false,
        "properties": {"id": {"minimum": 1}, "to": {"type": "array", "items": {"$ref": "address.json"}}}}"#;
    let files = [("order.json", main), ("address.json", r#"{"required": ["city"]}"#)];
    let topic = Topic::of(Part::Value, pinned(Format::JsonSchema, &files).unwrap());
    let json = r#"{"id": 1.50, "to": [{"city": 12345678901234567890123}]}"#;
    assert_eq!(
        (topic.write(json).unwrap(), topic.through(json)),
        (framed(json.as_bytes()), json.into())
    );
    topic.refuses("{}", r#""id" is missing"#);
    topic.refuses(r#"{"id": 0}"#, r#""id" breaks the schema"#);
    topic.refuses(r#"{"id": 1, "more": 1}"#, r#""more" is not in the schema"#);
    topic.refuses(r#"{"id": 1, "to": [{}]}"#, r#""to.0.city" is missing"#);
    assert!(topic.read(&framed(br#"{"id": 1"#)).unwrap_err().contains("not valid JSON"));
}

#[test]
fn the_types_that_kafka_connect_names_in_titles_are_read() {
    let topic = Topic::new(
        Format::JsonSchema,
        r##"{"type": "object", "properties": {"after": {"oneOf": [{"type": "null"}, {"$ref": "#/definitions/row"}]}},
            "definitions": {"row": {"type": "object", "properties": {
                "day": {"oneOf": [{"type": "null"}, {"type": "integer", "title": "io.debezium.time.Date"}]},
                "n": {"type": "number", "title": "org.apache.kafka.connect.data.Decimal", "connect.parameters": {"scale": "2"}},
                "next": {"$ref": "#/definitions/row"}}}}}"##,
    );
    let read = topic
        .read(&framed(br#"{"after": {"day": 1, "n": "BNI=", "next": {"n": 1.10}}, "op": "c"}"#));
    assert_eq!(
        read.unwrap(),
        r#"{"after":{"day":"1970-01-02","n":12.34,"next":{"n":1.10}},"op":"c"}"#
    );
}
