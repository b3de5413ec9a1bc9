//! Mistakes in a pipeline file that a node names, and the redeploys that mend them.

use serde_json::{Value, json};

use crate::harness::{Site, an_hour_ago, brooklet, record, run};

fn notices(status: &Value) -> String {
    status["notices"].as_array().unwrap().iter().filter_map(Value::as_str).collect()
}

#[test]
fn status_names_a_misspelt_field_until_a_revision_mends_it() {
    let (site, time) = (Site::new("misspelt"), an_hour_ago());
    site.create_topic("in", 2, &[]);
    let sale = |key: &str| record(key, time, json!({ "At": time, "Amount": 1 }).to_string());
    site.produce("in", ["a", "b", "c"].map(sale));
    let file = |time: &str, amount: &str| {
        site.pipeline(&format!(
            r#"
            sources.in = {{ topic = "${{site}}.in", time = "{time}", grace = "1s" }}
            steps.sum = {{ from = "in", aggregate = "toolkit/stats", params = {{ field = "{amount}" }}, window = {{ tumbling = "1m" }} }}
            sinks.out = {{ from = "sum", topic = "${{site}}.out" }}
            "#
        ))
    };
    let node = site.start_node();
    node.deploy(&file("at", "amount"));
    node.wait_until_read(3);
    let named = notices(&node.status());
    assert!(
        named.contains(r#"field "at"; did you mean "At"?"#) && named.contains("(100%) fail"),
        "{named}"
    );

    // No record has had a time yet, so nothing is held under the old one.
    node.deploy(&file("At", "amount"));
    node.order("dead-letters/redrive");
    let status = node.wait_for_status("the records to be skipped", |status| {
        status["steps"]["sum"]["skipped"] == json!({ "no_value": 3 })
    });
    assert_eq!(
        notices(&status),
        r#""sum": no record has had the field "amount"; did you mean "Amount"?"#
    );
    let shown = run(&mut brooklet(&["status", &site.name, "--server", &node.url]), "");
    assert!(shown.contains("3 at sum, with nothing to add"), "{shown}");

    node.deploy(&file("At", "Amount"));
    node.wait_for_status("the notice to go", |status| notices(status).is_empty());
    let refused =
        brooklet(&["deploy", &site.write("p.toml", file("at", "Amount")), "--server", &node.url])
            .output()
            .unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("another \"time\""), "{refused:?}");
}
