//! What is shown while Kafka or the database is really down, and while a task has no owner.

use serde_json::{Value, json};

use super::{deploy, pipeline};
use crate::browser::Browser;
use crate::database::Database;
use crate::harness::{RUNTIME, TestNode, World, eventually};
use crate::services::Services;

const COUNT: &str = "[steps.last]\nfrom = 'events'\naggregate = 'toolkit/count'";

fn send_to_both(world: &World, node: &TestNode, each: usize) {
    let record = |n: usize| json!({"key": n.to_string(), "partition": n % 2, "value": {}});
    node.send(&world.topic("in"), (0..2 * each).map(record));
}

fn await_owners(node: &TestNode, count: usize) {
    node.await_status("counts", |status| {
        let owners = status["tasks"].as_array().unwrap().iter().map(|task| task["node"].as_str());
        status["settled"] == true && std::collections::BTreeSet::from_iter(owners).len() == count
    });
}

fn metrics(node: &TestNode) -> String {
    node.get("/metrics").expect(200).as_str().unwrap().into()
}

#[test]
fn an_outage_is_named_and_no_unknown_figure_passes_for_zero() {
    let services = Services::one_broker();
    let world = World::with(
        RUNTIME.block_on(Database::on_server(services.postgres.clone())),
        &services.brokers,
    );
    let bare = World::with(
        RUNTIME.block_on(Database::on_server(services.postgres.clone())),
        &services.brokers,
    );
    let ((first, second), without_pipelines) = (world.start_two(), bare.start("a"));
    deploy(&second, "counts", &pipeline(&world, "counts", ("", ""), COUNT));
    await_owners(&first, 2);
    send_to_both(&world, &first, 10);
    for node in [&first, &second] {
        node.await_status("counts", |it| it["counters"]["read"] == 20 && it["lag"] == 0);
    }
    assert!(metrics(&first).contains("brooklet_lag_records{"));
    let browser = Browser::start();
    browser.open(&first.url("/pipelines/counts"));
    browser.await_text("#figures", "up to date");

    services.order("kill", "kafka");
    browser.await_text("#outage", "Kafka does not answer");
    browser.await_text("#live", "Outage");
    let figures = browser.await_text("#figures", "Lag\nunknown");
    assert!(figures.contains("20 in all") && !figures.contains("up to date"), "{figures}");
    browser.gallery("outage-pipeline");
    for node in [&first, &second] {
        let status = node.await_status("counts", |status| status["lag"].is_null());
        assert_eq!(
            (&status["lag_seconds"], &status["counters"]["read"]),
            (&Value::Null, &json!(20))
        );
        let text = eventually(|| metrics(node), |text| text.contains("brooklet_kafka_up 0"));
        assert!(
            !text.contains("brooklet_lag_records{") && !text.contains("brooklet_lag_seconds{"),
            "{text}"
        );
    }
    browser.follow("/");
    browser.await_text("#pipeline-counts", "retrying");
    browser.await_text("#totals", "Lag\nunknown");
    browser.gallery("outage-overview");
    browser.open(&without_pipelines.url("/"));
    browser.await_text("#outage", "Kafka does not answer");

    // Nodes that begin during the outage have never heard of any total.
    drop((first, second));
    let (first, second) = world.start_two();
    let status = second.get("/v1/pipelines/counts").expect(200);
    assert_eq!([&status["counters"], &status["rates"], &status["lag"]], [&Value::Null; 3]);
    browser.open(&first.url("/pipelines/counts"));
    let figures = browser.await_text("#figures", "Failed\nunknown");
    assert!(!figures.contains('0'), "{figures}");
    browser.follow("/pipelines/counts/state");
    browser.await_text("#state", "No task has answered");
    browser.gallery("outage-state");

    services.order("start", "kafka");
    browser.follow("/pipelines/counts");
    browser.await_text("#figures", "up to date");
    browser.await_text("#figures", "20 in all");
    browser.await_text("#live", "Live");

    services.order("kill", "postgres");
    browser.await_text("#outage", "The database does not answer");
    browser.await_text("#trouble", "cannot be shown");
    browser.gallery("outage-database");
    services.order("start", "postgres");
    browser.await_text("#figures", "20 in all");
    browser.await_text("#live", "Live");
}

#[test]
fn totals_do_not_dip_while_tasks_change_owner_or_state_is_moved() {
    let (browser, world) = (Browser::start(), World::new());
    let (first, second) = world.start_two();
    deploy(&first, "counts", &pipeline(&world, "counts", ("", ""), COUNT));
    await_owners(&first, 2);
    send_to_both(&world, &first, 10);
    browser.open(&first.url("/pipelines/counts"));
    browser.await_text("#figures", "20 in all");
    let holds_until = |is_done: &dyn Fn(&Value) -> bool| {
        first.await_status("counts", |status| {
            assert_eq!(
                (&status["counters"]["read"], &status["steps"]["events"]["given"]),
                (&json!(20), &json!(20))
            );
            let figures = browser.await_text("#figures", "in all");
            assert!(figures.contains("20 in all"), "{figures}");
            status["settled"] == true && is_done(status)
        })
    };
    std::thread::scope(|scope| {
        scope.spawn(|| drop(second));
        holds_until(&|status| {
            status["tasks"]
                .as_array()
                .unwrap()
                .iter()
                .all(|it| it["node"] == status["tasks"][0]["node"])
        });
    });
    first
        .put("/v1/pipelines/counts", pipeline(&world, "counts", ("tasks = 3", ""), COUNT))
        .expect(201);
    holds_until(&|status| status["running_revision"] == 2);
}
