//! Failures come first and whole, in a page's own words.

use serde_json::{Value, json};

use super::{counting_after, deploy, pipeline, upload_faulty};
use crate::browser::Browser;
use crate::harness::{TEN_SECONDS, World, eventually, start_time};

#[test]
fn a_halt_is_seen_at_once_on_a_phone_and_in_a_tab_out_of_sight() {
    const NAME: &str = "payments-reconciliation-by-region-and-merchant-category-second-generation";
    let (browser, world) = (Browser::start(), World::new());
    let ((first, second), route) = (world.start_two(), format!("/v1/pipelines/{NAME}"));
    upload_faulty(&second);
    deploy(
        &second,
        NAME,
        &pipeline(&world, NAME, ("on_error = 'halt'", ""), &counting_after("obey", "")),
    );
    second
        .put(
            "/v1/pipelines/counts",
            world.counting(TEN_SECONDS).replace("partitions = 1", "partitions = 2"),
        )
        .expect(201);
    browser.emulate(390, 700, "light");
    browser.open(&first.url("/"));
    browser.run(
        "Object.defineProperty(document, 'hidden', { value: true });
         document.dispatchEvent(new Event('visibilitychange'))",
    );
    second.send(
        &world.topic("in"),
        [json!({"key": "a", "value": {"do": "the last words of its cause"}})],
    );
    eventually(
        || browser.run("return document.title"),
        |title| title == "(1 failed) Pipelines · Brooklet",
    );
    browser.await_text("#pipelines tbody tr:first-child .why", "the last words of its cause");
    browser.await_text("#pipelines tbody tr:first-child", "halted");
    let is_all_in_sight =
        "return [...document.querySelectorAll('.troubled :is(.why, .badge)')].every((it) => {
        const { right, bottom } = it.getBoundingClientRect();
        return right <= innerWidth && bottom <= innerHeight && it.scrollWidth <= it.clientWidth;
    })";
    assert_eq!(browser.run(is_all_in_sight), true);
    browser.gallery("overview-failed");

    browser.open(&first.url(&format!("/pipelines/{NAME}")));
    browser.await_text("#figures", "Failed\nhalted\nat clean");
    browser.await_text("#graph .halted", "clean");
    browser.gallery("pipeline-halted");
    assert_eq!(second.get(&route).expect(200)["failed_step"], "clean");
    second.post(&format!("{route}/pause"), "").expect(200);
    browser.await_text("#alerts", "stays paused");
    browser.press_enter_on("#retry");
    browser.await_text("#heading .badge", "Paused");

    browser.open(&first.url("/pipelines/no/such/page"));
    browser.await_text("main", "There is no page at /pipelines/no/such/page");
    browser.gallery("not-found");
    browser.open(&first.url(&format!("/topics/{}", world.topic("absent"))));
    browser.paste_into("#send textarea", "{}");
    browser.press_enter_on("#send button");
    let refusal = browser.await_text("#send [role=alert]", "Kafka has no topic");
    assert!(!refusal.contains("/v1/"), "{refusal}");
}

#[test]
fn joins_days_sql_formats_and_backfills_can_be_read() {
    let (browser, world) = (Browser::start(), World::new());
    let ((first, second), input) = (world.start_two(), world.topic("in"));
    let steps = format!(
        r#"[steps]
pairs = {{ from = "events", with = "events", within = "1h", select = "1 AS one" }}
last = {{ from = "events", where = "cents > 0", select = "sum(cents) AS cents", window = {{ tumbling = "1d" }}, emit = "updates" }}
[sinks.pairs_out]
from = "pairs"
topic = "{}""#,
        world.topic("pairs")
    );
    let file = |source: &str| {
        pipeline(
            &world,
            "days",
            ("", &format!("format = 'connect-json'\ngrace = '0s'\n{source}")),
            &steps,
        )
    };
    deploy(&second, "days", &file(""));
    browser.open(&first.url("/pipelines/days/tail?step=last"));
    browser.await_text("#tail", "Listening to last");
    let wrapped = json!({"schema": Value::Null, "payload": {"cents": 5}});
    let record = json!({"key": "a", "time": start_time(), "value": wrapped});
    second.post(&format!("/v1/topics/{input}/records?raw=true"), record.to_string()).expect(200);
    let day = |days: i64| {
        jiff::Timestamp::from_millisecond(start_time() + days * 86_400_000)
            .unwrap()
            .strftime("%F")
            .to_string()
    };
    browser.await_text("#tail tbody", &format!("{} 00:00:00 – {} 00:00:00", day(0), day(1)));
    browser.gallery("tail");

    browser.open(&first.url("/pipelines/days/state?step=pairs"));
    assert!(browser.await_text("#state", "left side").contains("right side"));
    browser.gallery("state");
    browser.follow("/pipelines/days/tasks");
    browser.await_text("#steps", "source · connect-json");
    browser.await_text("#steps", "select sum(cents) AS cents\nwhere cents > 0");

    second.put("/v1/pipelines/days?reset=true", file("end = '9000-01-01T00:00:00Z'")).expect(201);
    browser.await_text("#backfill", "to go before its end");
    second.put("/v1/pipelines/days?reset=true", file("end = 'latest'")).expect(201);
    browser.await_text("#alerts", "Finished");
    browser.follow("/pipelines/days");
    browser.await_text("#alerts", "Finished");
    browser.gallery("finished");
}
