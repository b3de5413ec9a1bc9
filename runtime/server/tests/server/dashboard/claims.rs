//! What the pages say of topics, modules and letters is so, and stays current.

use serde_json::{Value, json};

use super::{counting_after, deploy, pipeline, upload_faulty};
use crate::browser::Browser;
use crate::harness::{World, eventually, start_time, stock};

const PIPELINE: &str = "/v1/pipelines/counts";

fn event(key: &str, second: i64, value: Value) -> Value {
    json!({"key": key, "partition": 0, "time": start_time() + second * 1000, "value": value})
}

#[test]
fn topics_and_modules_are_shown_as_they_are_with_their_users() {
    let (browser, world) = (Browser::start(), World::new());
    let ((first, second), existing) = (world.start_two(), world.topic("seen.existing"));
    let made = json!({"partitions": 2, "config": {"retention.ms": "7200000"}}).to_string();
    world
        .cluster
        .ensure_topic(&existing, &brooklet_plan::definition::TopicSpec::from_json(&made).unwrap())
        .unwrap();
    let wanted = json!({"partitions": 9, "replication": 3, "config": {"retention.ms": -1}});
    let answer = second.put(&format!("/v1/topics/{existing}"), wanted.to_string()).expect(201);
    assert_eq!(
        (&answer["replication"], &answer["config"]),
        (&json!(1), &json!({"retention.ms": "7200000"}))
    );
    assert_eq!(
        answer["not_applied"],
        json!([
            "partitions is 2, not 9",
            "replication is 1, not 3",
            "retention.ms is 7200000, not -1"
        ])
    );

    let matched = world.topic("seen.matched");
    world.cluster.ensure_topic(&matched, &Default::default()).unwrap();
    second.put("/v1/modules/mine", stock("toolkit")).expect(201);
    let file = format!(
        "name = 'counts'\nsources.events.pattern = '{}\\..*'\nsinks.out = {{ from = 'last', topic = '{}' }}\n\
         steps.last = {{ from = 'events', aggregate = 'mine/count' }}",
        world.topic("seen"),
        world.topic("out")
    );
    deploy(&second, "counts", &file);
    browser.open(&first.url("/topics"));
    browser.await_text(
        &format!("[id='topic-{existing}']"),
        "counts\tregistered, replication 1, retention.ms = 7200000",
    );
    browser.await_text(&format!("[id='topic-{matched}']"), "counts");
    browser.gallery("topics");

    // A second file must not be uploaded under the name of the first.
    let folder = tempfile::tempdir().unwrap();
    browser.follow("/modules");
    for name in ["other", "mine"] {
        let path = folder.path().join(format!("{name}.wasm"));
        std::fs::write(&path, stock("sensor-aggregator")).unwrap();
        browser.type_into("#upload [name=file]", path.to_str().unwrap());
        assert_eq!(browser.value_of("#upload [name=name]"), name);
    }
    browser.press_enter_on("#upload button");
    browser.await_text("#version-mine-2", "no pipeline");
    browser.await_text("#version-mine-1", "counts");
    let versions = &second.get("/v1/modules/mine/versions").expect(200)["items"];
    assert_eq!(
        [&versions[0]["used_by"], &versions[1]["used_by"]],
        [&json!([]), &json!(["counts"])]
    );
}

#[test]
fn a_letter_is_redriven_only_once_it_is_and_its_result_comes_first() {
    let (browser, world) = (Browser::start(), World::new());
    let ((first, second), input) = (world.start_two(), world.topic("in"));
    upload_faulty(&second);
    let file = |function| {
        let (settings, output) = (
            format!("topics.'{}'.partitions = 3", world.topic("out")),
            counting_after(function, ""),
        );
        pipeline(&world, "counts", (&settings, ""), &output)
    };
    deploy(&second, "counts", &file("obey"));
    let others = (0..30).map(|n| event(&format!("other-{n}"), 100 + n, json!({})));
    second.send(&input, [event("mended", 1, json!({"do": "error"}))].into_iter().chain(others));
    first.await_status("counts", |status| status["counters"]["written"] == 30);
    browser.open(&first.url("/pipelines/counts/dead-letters"));
    browser.press_enter_on(".letter summary");

    // The page follows all of this with the letter open.
    deploy(&second, "counts", &file("identity"));
    browser.await_text("#heading", "Revision 2");
    browser.confirm("#pause", "Pausing");
    browser.await_text("#heading .badge", "Paused");
    browser.confirm("#redrive", "begins once the pipeline is running");
    browser.await_text(".letter[open] summary", "redrive ordered");
    assert_eq!(
        second.get(&format!("{PIPELINE}/dead-letters")).expect(200)["items"][0]["redrive"],
        "ordered"
    );
    browser.confirm("#pause", "Resuming");
    browser.await_text(".letter[open] summary .good", "redriven");

    browser.follow("/pipelines/counts");
    browser.await_text("#sink-out tbody tr:first-child", "mended");

    browser.follow("/pipelines/counts/tail");
    browser.await_text("#tail", "Listening to events");
    let steps = format!(
        "[steps.added]\nfrom = 'events'\nwhere = 'true'\n[sinks.more]\nfrom = 'added'\ntopic = '{}'",
        world.topic("more")
    );
    second.put(PIPELINE, format!("{}\n{steps}", file("identity"))).expect(201);
    browser.await_text("#tail-step", "added");
    assert_eq!(browser.value_of("#tail-step"), "events");
}

#[test]
fn lateness_resets_and_rollbacks_are_told_truly() {
    let (browser, world) = (Browser::start(), World::new());
    let ((first, second), input) = (world.start_two(), world.topic("in"));
    upload_faulty(&second);
    let file = |function| {
        let steps = counting_after(function, "window = { tumbling = '10s' }");
        pipeline(&world, "counts", ("", "grace = '0s'\nidle = '1s'"), &steps)
    };
    deploy(&second, "counts", &file("obey"));
    let failing = json!({"do": "error"});
    second.send(
        &input,
        [
            event("a", 1, failing.clone()),
            event("a", 25, json!({})),
            event("a", 2, json!({})),
            event("a", 26, failing),
        ],
    );
    first.await_status("counts", |it| it["counters"]["late"] == 1 && it["counters"]["failed"] == 2);
    deploy(&second, "counts", &file("identity"));
    first.await_status("counts", |status| status["watermarks"][0]["watermark"].is_i64());
    browser.open(&first.url("/pipelines/counts/dead-letters"));
    for (letter, verdict) in
        [("last-of-type", "A redrive would make it late"), ("first-of-type", "It passes")]
    {
        browser.press_enter_on(&format!(".letter:{letter} summary"));
        browser.press_enter_on(&format!(".letter:{letter} .replay"));
        browser.await_text(&format!(".letter:{letter} [role=status]"), verdict);
    }

    browser.follow("/pipelines/counts/revisions");
    browser.confirm("#revision-1 .roll-back", "Rolled back to revision 1");
    browser.await_text("#revision-3", "current");
    browser.confirm("#revision-1 .roll-back", "Nothing changed: revision 3");
    browser.press_enter_on("#revision-2 .roll-back");
    browser.type_into("#confirm [name=reset]", " ");
    browser.await_text("#confirm", "Type counts to confirm");
    assert_eq!(browser.count("#proceed:enabled"), 0);
    browser.press_enter_on("#cancel");

    browser.press_enter_on("#reset");
    browser.type_into("#confirm [name=to]", "2026");
    browser.type_into("#typed-name", "counts");
    browser.press_enter_on("#proceed");
    browser.await_text("#confirm [role=alert]", "such as 2030-01-31T08:00:00Z");
    browser.paste_into("#confirm [name=to]", "latest");
    browser.press_enter_on("#proceed");
    eventually(|| first.get(PIPELINE).body["revision"].clone(), |revision| *revision == 4);
    browser.open(&first.url("/pipelines/counts/late"));
    browser.await_text(".letter summary", "from before a reset");
    browser.gallery("late");
}
