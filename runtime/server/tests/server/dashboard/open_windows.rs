//! Why a window is still open.

use std::time::Duration;

use brooklet_kafka::{Producer, Transactions};
use brooklet_record::batch::Row;
use serde_json::{Value, json};

use super::{NO_COMPLAINTS, deploy, pipeline};
use crate::browser::Browser;
use crate::harness::{World, start_time};

/// Every kind of window, in place and behind a re-key.
const STEPS: &str = r#"[steps]
last = { from = "events", aggregate = "toolkit/count", window = { tumbling = "10s" } }
hopping = { from = "events", key = "city", aggregate = "toolkit/count", window = "often" }
session = { from = "events", key = "city", aggregate = "toolkit/count", window = { session = "5s" } }
sliding = { from = "events", aggregate = "toolkit/count", window = { sliding = "5s" } }
daily = { from = "events", key = "city", select = "city, count(*) AS n", window = { calendar = "day" } }
own = { from = "events", aggregate = "toolkit/count", window = { tumbling = "10s" }, clock = "key" }

[sinks.others]
from = ["hopping", "session", "sliding", "daily", "own"]
topic = "OTHERS""#;
const BY_WATERMARK: [&str; 5] = ["last", "hopping", "session", "sliding", "daily"];

fn event(partition: u32, second: i64) -> Value {
    json!({"key": "a", "partition": partition, "value": {"at": start_time() + second * 1000, "city": "Oslo"}})
}

#[test]
fn each_cause_is_traced_to_its_partition_with_its_remedy() {
    let (browser, world) = (Browser::start(), World::new());
    let ((first, second), input) = (world.start_two(), world.topic("in"));
    second.put("/v1/windows/often", r#"{"hopping": "10s", "every": "5s"}"#).expect(201);
    let file = |idleness: &str| {
        let source = format!("time = 'at'\ngrace = '0s'\n{idleness}");
        pipeline(&world, "counts", ("", &source), &STEPS.replace("OTHERS", &world.topic("others")))
    };
    let all_say = |cause: &str, words: &[&str]| {
        second.await_status("counts", |status| {
            status["watermarks"].as_array().unwrap().iter().all(|it| it["wait"]["cause"] == cause)
        });
        for (step, words) in
            BY_WATERMARK.iter().flat_map(|step| words.iter().map(move |it| (step, it)))
        {
            browser.await_text(&format!("#waiting-{step}"), words);
        }
    };
    deploy(&second, "counts", &file("on_idle = 'wait'"));
    browser.open(&first.url("/pipelines/counts"));
    second.send(&input, [1, 11, 21, 31].map(|second| event(0, second)));
    let empty = format!("Partition 1 of {input} has given no record yet");
    all_say("no_record_yet", &["No window can close yet", &empty, "on_idle = \"skip\""]);
    browser.await_text("#waiting-own", "set ttl on the step");

    deploy(&second, "counts", &file("idle = '1s'"));
    first.await_counts(&world.topic("out"), &[1, 1, 1]);
    all_say(
        "input_stopped",
        &["The input has stopped", &format!("partition 0 of {input}"), "on_idle = \"advance\""],
    );
    assert!(!browser.await_text("#waiting", "The watermark is at").contains("No window can close"));
    browser.gallery("input-stopped");

    let id = world.topic("producer");
    let transactions = Transactions { group: id.clone(), id };
    let mut producer = Producer::new(
        world.cluster.access(),
        Some(&transactions),
        1 << 20,
        Duration::from_secs(300),
    )
    .unwrap();
    producer
        .send(&input, Some(1), start_time(), &Row { value: Some(b"{}"), ..Row::default() })
        .unwrap();
    producer.flush().unwrap();
    let blocked = format!(
        "Partition 1 of {input} cannot be read past offset 0, where a transaction is still open"
    );
    all_say("open_transaction", &[&blocked, "--partition 1 --start-offset 0"]);
    producer.abort(Duration::from_secs(30)).unwrap();

    deploy(&second, "counts", &file("idle = '1h'"));
    second.send(&input, [event(1, 25)]);
    all_say(
        "quiet_partition",
        &[&format!("Partition 1 of {input} has gone quiet"), "a shorter idle"],
    );
    let send_old_and_look = |status: &Value| {
        second.send(&input, [event(1, 24)]);
        status["watermarks"][0]["wait"]["cause"] == "clock_stands"
    };
    first.await_status("counts", send_old_and_look);

    second.post("/v1/pipelines/counts/pause", "").expect(200);
    all_say("not_running", &["The pipeline is paused"]);
    assert_eq!(browser.complaints(), NO_COMPLAINTS);
}
