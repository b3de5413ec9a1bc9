//! Change data, and tables that take a while to be whole.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Outgoing, Site, an_hour_ago, brooklet, record, repository, run};

/// Runs a case of `tests/ordinary` on topics of three partitions. Gives each order's right side.
fn partners(case: &str, file: &str, customers: &str, order_field: &str) -> Value {
    let (site, folder) =
        (Site::new("changes"), repository().join("runtime/cli/tests/ordinary").join(case));
    let mut pipeline = fs::read_to_string(folder.join(file))
        .unwrap()
        .replace("\"case\"", &format!("{:?}", site.name));
    for topic in ["orders", "customers", "out"] {
        // Their records are dated years ago.
        site.create_topic(topic, 3, &[("retention.ms", "-1")]);
        pipeline = pipeline
            .replace(&format!("topic = \"{topic}\""), &format!("topic = {:?}", site.topic(topic)));
    }
    for (topic, input) in [("customers", customers), ("orders", "orders.jsonl")] {
        run(
            brooklet(&["produce", &site.topic(topic), "--brokers", &site.brokers])
                .arg(folder.join(input)),
            "",
        );
    }
    let node = site.start_node();
    node.deploy(&pipeline);
    let orders = fs::read_to_string(folder.join("orders.jsonl")).unwrap().lines().count();
    let mut pairs: Vec<_> =
        site.wait_for_records("out", orders).iter().map(|pair| pair.json()).collect();
    pairs.sort_by_key(|pair| pair["left"][order_field].as_u64());
    assert_eq!(node.status()["counters"]["failed"], 0);
    pairs.iter().map(|pair| pair["right"]["tier"].clone()).collect()
}

#[test]
fn the_later_change_wins_whatever_its_time() {
    for (file, customers) in [("pipeline.toml", "customers.records"), ("skew.toml", "skew.records")]
    {
        assert_eq!(
            partners("debezium-older-time", file, customers, "customer"),
            json!(["gold", null])
        );
    }
}

#[test]
fn a_delete_finds_its_key() {
    let tiers = partners("debezium-key-in-row", "pipeline.toml", "customers.records", "customer");
    assert_eq!(tiers, json!(["gold", null, null, "c"]));
}

#[test]
fn a_null_foreign_key_has_no_partner() {
    assert_eq!(
        partners("null-foreign-key", "pipeline.toml", "customers.records", "id"),
        json!(["a", null, null])
    );
}

#[test]
fn a_stream_waits_for_a_derived_table_through_all_its_stages() {
    const ROWS: i64 = 20_000;
    let regrouped = r#"
        steps.latest = { from = "visits", key = "id", table = true }
        steps.seen = { from = "latest", key = "item", aggregate = "toolkit/count" }"#;
    for table in [r#"steps.seen = { from = "visits", key = "item", table = true }"#, regrouped] {
        let (site, time) = (Site::new("derived"), an_hour_ago());
        site.create_topic("orders", 2, &[]);
        site.create_topic("visits", 3, &[]);
        let about =
            |id: i64| record(&id.to_string(), time, json!({ "id": id, "item": id }).to_string());
        // The rows that the orders need are the table's last, and the orders are far fewer.
        site.produce("visits", (0..ROWS).map(about));
        site.produce("orders", (ROWS - 20..ROWS).map(about));
        let (node, _other) = (site.start_node(), site.start_node());
        node.deploy(&site.pipeline(&format!(
            r#"
            sources.orders = {{ topic = "${{site}}.orders" }}
            sources.visits = {{ topic = "${{site}}.visits" }}
            {table}
            steps.known = {{ from = "orders", key = "item", with = "seen", join = "toolkit/pair", kind = "inner" }}
            sinks.out = {{ from = "known", topic = "${{site}}.out" }}
            "#
        )));
        let status = node.wait_for_status("every order to be looked up", |status| {
            let count = |name: &str| status["counters"][name].as_u64().unwrap();
            count("written") + count("missed") == 20
        });
        assert_eq!(status["counters"]["missed"], 0, "{table}");
    }
}

#[test]
fn a_redriven_row_neither_replaces_a_newer_one_nor_undoes_a_delete() {
    for key in ["", r#"key = "$key.id","#] {
        let (site, time) = (Site::new("stale"), an_hour_ago());
        site.create_topic("rows", 2, &[]);
        let row = |id: u8, value: Value| {
            record(&json!({ "id": id }).to_string(), time, value.to_string())
        };
        site.produce("rows", [1, 2, 3].map(|id| row(id, json!({ "n": "old" }))));
        site.produce(
            "rows",
            [row(1, json!({ "n": 1 })), Outgoing { value: None, ..row(2, Value::Null) }],
        );
        let file = |condition: &str| {
            site.pipeline(&format!(
                r#"
                sources.rows = {{ topic = "${{site}}.rows", {key} table = true }}
                steps.kept = {{ from = "rows", filter = "toolkit/where", params = {{ field = "n", {condition} }} }}
                sinks.out = {{ from = "kept", topic = "${{site}}.out" }}
                "#
            ))
        };
        let node = site.start_node();
        node.deploy(&file("above = 0"));
        assert_eq!(node.wait_until_read(5)["failed"], 3);
        node.deploy(&file("not_equals = 0"));
        node.order("dead-letters/redrive");
        site.wait_for_records("out", 3);
        node.wait_for_status("the stale rows to be skipped", |status| {
            status["counters"]["skipped"] == 2
        });
        let rows: Vec<_> = site.read_table("out").into_values().collect();
        assert_eq!(rows, [json!({ "n": 1 }), json!({ "n": "old" })], "{key}");
    }
}
