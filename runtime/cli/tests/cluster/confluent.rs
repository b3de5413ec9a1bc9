//! What Confluent's serializers write, and what their deserializers and Kafka Connect read.

use std::process::Command;

use serde_json::json;

use crate::harness::{
    Process, Site, record, registry, repository, run, setting, turn_at_registry, wait_for,
};

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/confluent");
const KEY: &str = r#"{"id":7,"shop":"main street"}"#;

/// Copies the order to a topic of JSON, and to one of the same format by the `sink`'s schemas.
fn exchange(format: &str, sink: &str, json: &str) {
    let _turn = turn_at_registry();
    let site = Site::new("confluent");
    let peer = |action: &str, short: &str| {
        let mut python = Command::new(repository().join("target/tools/confluent/bin/python"));
        python.args([&format!("{FILES}/peer.py"), &site.brokers, &registry(), action]);
        run(python.arg(format!("{format}={}", site.topic(short))), "");
    };
    for file in std::fs::read_dir(FILES).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), site.path(file.file_name().to_str().unwrap())).unwrap();
    }
    site.create_topic("in", 5, &[]);
    ["json", "out"].into_iter().for_each(|short| site.create_topic(short, 1, &[]));
    peer("write", "in");
    let formats = format!("format = '{format}'\nkey_format = '{format}'");
    let file = site.pipeline(&format!(
        "steps.count = {{ from = 'in', aggregate = 'toolkit/count' }}
         sinks.counts = {{ from = 'count', topic = '${{site}}.counts' }}
         sinks.json = {{ from = 'in', topic = '${{site}}.json' }}
         [sources.in]\ntopic = '${{site}}.in'\n{formats}
         [sinks.out]\nfrom = 'in'\ntopic = '${{site}}.out'\n{formats}\n{sink}"
    ));
    let node = site.start_node_for(&registry());
    run(&mut node.deploy_command(&site.write("pipeline.toml", file)), "");
    let first = site.wait_for_records("json", 1).remove(0);
    assert_eq!(
        (first.key_text(), String::from_utf8(first.value.unwrap()).unwrap()),
        (KEY.into(), json.into())
    );
    peer("read", "out");

    peer("evolve", "in");
    assert_eq!(site.wait_for_records("json", 2)[1].json()["gift"], true);
    let is_one_key = |table: &std::collections::BTreeMap<_, serde_json::Value>| {
        table.len() == 1 && table[KEY]["count"] == 2
    };
    wait_for("one count of both", || site.read_table("counts"), is_one_key);
    let letter = site.wait_for_records("dead-letters", 1).remove(0);
    assert!(letter.headers["brooklet-reason"].contains(r#"the field "gift" is not in the schema"#));
    assert_eq!(node.status()["revision"], 1);

    let shown = node.get(&format!("topics/{}/records", site.topic("out")));
    let consumed = site.consume("out");
    for record in [&shown["items"][0], &consumed[0]] {
        assert_eq!(
            (&record["key"], &record["value"]["ship_to"]),
            (&json!(KEY), &json!({ "city": "Zürich" }))
        );
    }
}

#[test]
fn avro() {
    let json = concat!(
        r#"{"id":9223372036854775807,"total":-123456789012345678901234567890123456.70,"#,
        r#""placed_at":"2024-03-14T09:05:00.123456Z","due":"1969-12-31","status":"PAID","note":null,"#,
        r#""seal":"AP8=","ship_to":{"city":"Zürich"},"lines":{"a":[1,"two"]}}"#
    );
    exchange("avro", "subject = '${site}.in-value'\nkey_schema = 'key.avsc'", json);
}

#[test]
fn protobuf() {
    let json = concat!(
        r#"{"id":18446744073709551615,"placed_at":"2024-03-14T09:05:00.123456Z","status":"OPEN","#,
        r#""note":null,"seal":"AP8=","ship_to":{"city":"Zürich"},"lines":{"-1":"a","2":"b"},"#,
        r#""counts":[-3,4],"card":null,"cash":false}"#
    );
    exchange(
        "protobuf",
        "schema = 'order.proto'\nmessage = 'Order'\nkey_schema = 'order.proto'",
        json,
    );
}

#[test]
fn json_schema() {
    let json = r#"{"id":9223372036854775807,"ship_to":{"city":"Zürich"}}"#;
    exchange("json-schema", "schema = 'order.json'\nkey_schema = 'key.json'", json);
}

#[test]
fn kafka_connect_reads_connect_json_and_no_registry_is_needed() {
    let site = Site::new("connect");
    let schema = json!({ "type": "record", "name": "Row", "fields": [
        { "name": "total", "type": { "type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2 } },
        { "name": "at", "type": { "type": "long", "logicalType": "timestamp-millis" } },
        { "name": "tags", "type": ["null", { "type": "array", "items": "string" }] },
        { "name": "n", "type": "int", "default": 3 },
    ] });
    site.write("row.avsc", schema.to_string());
    site.create_topic("in", 1, &[]);
    site.produce("in", [record("7", 1, r#"{"total": 12.3, "at": 86400000, "tags": ["a"]}"#)]);
    let file = site.pipeline(
        "sources.in = { topic = '${site}.in' }
         sinks.a = { from = 'in', topic = '${site}.declared', format = 'connect-json', schema = 'row.avsc' }
         sinks.b = { from = 'in', topic = '${site}.inferred', format = 'connect-json', key_format = 'connect-json' }",
    );
    let node = site.start_node();
    run(&mut node.deploy_command(&site.write("pipeline.toml", &file)), "");
    let [declared, inferred] =
        ["declared", "inferred"].map(|it| site.wait_for_records(it, 1).remove(0));
    let texts = [declared.value, inferred.value, inferred.key]
        .map(|it| String::from_utf8(it.unwrap()).unwrap());
    let libs = setting("BROOKLET_TEST_CONNECT_LIBS");
    assert_eq!(
        Vec::from_iter(
            site.java_on(&libs, "ReadConnectJson", &texts.each_ref().map(|it| &**it)).lines()
        ),
        [
            "Struct{total=12.30,at=Fri Jan 02 00:00:00 UTC 1970,tags=[a],n=3}",
            "Struct{total=12.3,at=86400000,tags=[a]}",
            "7"
        ]
    );

    // The editor sends the file alone.
    node.deploy(&format!("max_errors = 5\n{file}"));
    let needs_one = site.write("pipeline.toml", file.replace("connect-json", "avro"));
    let mut refused = Process::start(&mut node.deploy_command(&needs_one), "");
    assert!(
        !refused.wait().success()
            && refused.stderr().contains("start the node with --schema-registry")
    );
}
