//! Formats with no registry: schema files, Avro input, and types for functions.

use std::process::Command;

use serde_json::json;

use crate::binary::{Folder, repository};

const SCHEMA: &str = r#"{"type": "record", "name": "Value", "namespace": "shop.orders", "fields": [
    {"name": "orderId", "type": "long"},
    {"name": "type", "type": {"type": "enum", "name": "Kind", "symbols": ["A"]}},
    {"name": "from", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    {"name": "total", "type": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}},
    {"name": "tags", "type": {"type": "map", "values": ["int", "string"]}},
    {"name": "earlier", "type": ["null", "Value"]}]}"#;
const ORDER: &str = r#"{"orderId":1,"type":"A","from":"2024-03-14T09:05:00.123Z","total":1234567890123456789012.30,"tags":{"a":1},"earlier":null}"#;

const COPY: &str = r#"name = "copy"
sources.in = { topic = "in", format = "avro", time = "from" }

[sinks.out]
from = "in"
topic = "out"
format = "avro"
schema = "order.avsc"
"#;

#[test]
fn results_are_checked_against_the_sinks_file_however_that_is_saved() {
    let input = format!("{ORDER}\n{}\n{ORDER}", ORDER.replace(":1,", ":\"1\","));
    let folder = Folder::with(&[("pipeline.toml", COPY), ("in.jsonl", &input)]);
    folder.run(&["check"]).exits(1).says("pipeline.toml:8:").says("order.avsc: no such file");
    folder.write("order.avsc", SCHEMA.replace("long", "lng"));
    folder.run(&["check"]).exits(1).says(r#"order.avsc: field "orderId": there is no type "lng""#);
    folder.write("order.avsc", format!("\u{feff}{}", SCHEMA.replace('\n', "\r\n")));
    let ran =
        folder.run(&["run", "--input", "in.jsonl"]).exits(0).says(r#"the field "orderId" is "1""#);
    assert_eq!(ran.stdout, format!("{ORDER}\n{ORDER}\n"));
}

#[test]
fn avro_files_of_another_writer_are_read() {
    let folder =
        Folder::with(&[("pipeline.toml", COPY), ("order.avsc", SCHEMA), ("in.jsonl", ORDER)]);
    let script = "import json, decimal, datetime, fastavro
order = json.load(open('in.jsonl'), parse_float=decimal.Decimal)
order['from'] = datetime.datetime.fromisoformat(order['from'])
for codec in ['null', 'deflate', 'xz']:
    fastavro.writer(open(codec, 'wb'), json.load(open('order.avsc')), [order] * 3000, codec)";
    let mut python = Command::new(repository().join("target/tools/confluent/bin/python"));
    assert!(python.args(["-c", script]).current_dir(folder.path("")).status().unwrap().success());
    for file in ["null", "deflate"] {
        assert_eq!(
            folder.run(&["run", "--input", file]).exits(0).stdout,
            format!("{ORDER}\n").repeat(3000)
        );
    }
    folder.run(&["run", "--input", "xz"]).exits(1).says(r#"its codec is "xz""#);
    folder.write("cut", &std::fs::read(folder.path("null")).unwrap()[..20_000]);
    folder.run(&["run", "--input", "cut"]).exits(1).says("cut: record ").says("is cut short");
}

#[test]
fn the_printed_types_take_a_schemas_values_in_both_languages() {
    for (language, file, function) in [
        (
            "rust",
            "src/lib.rs",
            "fn same(order: OrdersValue) -> OrdersValue { order }\nexport! { map same }",
        ),
        (
            "python",
            "src/functions.py",
            "import brooklet\n@brooklet.map\ndef same(order: OrdersValue) -> OrdersValue:\n    return order",
        ),
    ] {
        let nested = ORDER.replace("null", ORDER);
        let step = "modules.mine = 'mine'\nsteps.same = { from = 'in', map = 'mine/same' }\n[sinks";
        let pipeline = COPY.replace("from = \"in\"", "from = 'same'").replace("[sinks", step);
        let folder = Folder::with(&[
            ("pipeline.toml", &pipeline),
            ("order.avsc", SCHEMA),
            ("in.jsonl", &nested),
        ]);
        folder.run(&["new", "mine", "--language", language]).exits(0);
        let types = folder.run(&["schema", "order.avsc", "--language", language]).exits(0).stdout;
        folder.write(&format!("mine/{file}"), format!("{types}\n{function}\n"));
        let ran = folder
            .run(&["run", "--input", "in.jsonl", "--strict"])
            .exits(0)
            .prints("1234567890123456789012.30");
        assert_eq!(ran.values()[0]["earlier"]["tags"], json!({ "a": 1 }));
    }
}
