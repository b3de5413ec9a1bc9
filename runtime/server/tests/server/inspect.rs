//! State, tails, logs, dead letters and previews over HTTP.

use std::io::BufReader;

use brooklet_control::types::inspect::TailEvent;
use serde_json::{Value, json};

use crate::harness::{TEN_SECONDS, TOKEN, TestNode, World, eventually, start_time};

const PIPELINE: &str = "/v1/pipelines/counts";

/// As [`World::counting`], with two partitions and a step that fails or logs on request.
fn obeying(world: &World) -> String {
    let file = world.counting(TEN_SECONDS).replacen("partitions = 1", "partitions = 2", 1);
    file.replace(r#"from = "events""#, r#"from = "obey""#)
        + "\n[steps.obey]\nfrom = 'events'\nmap = 'faulty/obey'"
}

fn deploy(node: &TestNode, file: &str) {
    node.put("/v1/modules/faulty", brooklet_sandbox::stock::FAULTY).expect(201);
    node.put(PIPELINE, file).expect(201);
}

fn get(node: &TestNode, route: &str) -> Value {
    node.get(&format!("{PIPELINE}/{route}")).expect(200)
}

fn event(partition: u32, key: &str, second: i64, value: Value) -> Value {
    json!({"partition": partition, "key": key, "time": start_time() + second * 1000, "value": value})
}

/// The events after `ready`.
fn tail(node: &TestNode, step: &str) -> impl Iterator<Item = TailEvent> + use<> {
    let patience = Some(std::time::Duration::from_secs(240));
    let agent =
        ureq::Agent::config_builder().proxy(None).timeout_global(patience).build().new_agent();
    let request = agent.get(node.url(&format!("{PIPELINE}/tail/{step}")));
    let response = request.header("authorization", format!("Bearer {TOKEN}")).call().unwrap();
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    let body = BufReader::new(response.into_body().into_reader());
    let mut events = TailEvent::read_all(body).filter_map(Result::unwrap);
    assert!(matches!(events.next(), Some(TailEvent::Ready)));
    events
}

fn next_key(events: &mut impl Iterator<Item = TailEvent>) -> String {
    match events.next() {
        Some(TailEvent::Record(record)) => record.key_text(),
        other => panic!("{other:?} is no record"),
    }
}

#[test]
fn any_node_shows_what_only_another_has() {
    let world = World::new();
    let (first, second, input) =
        (world.start_guarded("a"), world.start_guarded("b"), world.topic("in"));
    deploy(&first, &obeying(&world));
    first.await_status("counts", |it| {
        it["state"] == "running" && it["tasks"][0]["node"] != it["tasks"][1]["node"]
    });
    let mut events = tail(&first, "obey");
    let print = |text| json!({"do": "print", "text": text});
    first.send(&input, [event(0, "a b", 1, print("zero")), event(1, "é&", 2, print("one"))]);
    let mut keys = [next_key(&mut events), next_key(&mut events)];
    keys.sort();
    assert_eq!(keys, ["a b", "é&"]);

    for node in [&first, &second] {
        for (key, text) in [("a%20b", "a b"), ("%C3%A9%26", "é&")] {
            let task = brooklet_record::partitioner::partition_of(text.as_bytes(), 2);
            let look = || get(node, &format!("state/count?key={key}"));
            let holder = format!("partition 0 of {input}");
            let state = eventually(look, |it| {
                it["entries"] != json!([]) && it["tasks"][0]["held_by"] == holder
            });
            let (start, end) = (start_time(), start_time() + 10_000);
            let [entry] = &state["entries"].as_array().unwrap()[..] else { panic!("{state}") };
            assert_eq!((&entry["kind"], &entry["task"]), (&json!("window"), &json!(task)));
            assert_eq!(
                (&entry["record"]["value"], &entry["due_at"]),
                (&json!({"count": 1}), &json!(end))
            );
            assert_eq!(
                entry["record"]["window"],
                json!({"start": start, "end": end, "final": false})
            );
            assert_eq!(state["unanswered"], json!([]));
        }
        let count = |route: &str, list: &str| get(node, route)[list].as_array().unwrap().len();
        assert_eq!(
            [count("state/count", "entries"), count("state/count?local=true", "entries")],
            [2, 1]
        );
        assert_eq!(get(node, "state/count?limit=1")["truncated"], true);
        let lines = ["logs", "logs?local=true", "logs?limit=4", "logs?step=count"];
        assert_eq!(lines.map(|route| count(route, "items")), [6, 3, 4, 0]);
    }

    // A tail outlasts a new revision, and counts what it does not show.
    first.put(PIPELINE, obeying(&world) + "\non_error = 'skip'").expect(201);
    first.await_status("counts", |it| it["revision"] == 2 && it["settled"] == true);
    first
        .send(&input, [0, 1].map(|partition| event(partition, "many", 3, json!({"repeat": 4000}))));
    let (mut shown, mut dropped) = (0, 0);
    while shown + dropped < 8000 {
        match events.next().unwrap() {
            TailEvent::Record(_) => shown += 1,
            TailEvent::Dropped(count) => dropped += count,
            other => panic!("{other:?}"),
        }
    }
    assert!(shown + dropped == 8000 && (1..=2000).contains(&shown), "{shown} and {dropped}");

    let mut ended = tail(&second, "obey");
    drop(second);
    assert!(matches!(ended.next(), Some(TailEvent::End(cause)) if cause.contains("is stopping")));
    assert!(
        matches!(events.next(), Some(TailEvent::Notice(cause)) if cause.contains("is stopping"))
    );
    first.delete(PIPELINE).expect(204);
    assert!(matches!(events.last(), Some(TailEvent::End(cause)) if cause.contains("no pipeline")));
}

#[test]
fn rejected_records_come_newest_first_in_bounded_pages() {
    let world = World::new();
    let (node, input) = (world.start("a"), world.topic("in"));
    deploy(&node, &obeying(&world));
    node.post(&format!("{PIPELINE}/dead-letters/replay"), "").problem(404, "has no dead letter");
    let failing = |number: usize| {
        let padding = "x".repeat(if number < 8 { 900_000 } else { 0 });
        event(0, "a", 1, json!({"do": "error", "number": number, "padding": padding}))
    };
    node.send(&input, (0..300).map(failing));
    node.send(&input, [event(0, "a", 60, json!({})), event(0, "late", 2, json!({}))]);
    node.await_status("counts", |it| {
        it["counters"]["failed"] == 300 && it["counters"]["late"] == 1
    });

    let (mut numbers, mut sizes, mut after) = (Vec::new(), Vec::new(), Some(String::new()));
    while let Some(cursor) = after {
        let page = get(&node, &format!("dead-letters?limit=146&after={cursor}"));
        let letters = page["items"].as_array().unwrap();
        numbers
            .extend(letters.iter().map(|it| it["rejection"]["record"]["value"]["number"].clone()));
        sizes.push(letters.len());
        after = page["next"].as_str().map(Into::into);
    }
    assert_eq!(numbers, (0..300).rev().collect::<Vec<_>>());
    assert_eq!(sizes, [146, 146, 4, 4]);

    let late = get(&node, "late");
    let (letter, next) = (&late["items"][0], &late["next"]);
    assert_eq!((&letter["rejection"]["record"]["key"], next), (&json!("late"), &Value::Null));
    assert_eq!(
        letter["rejection"]["origin"],
        json!({"topic": input, "partition": 0, "offset": 301})
    );
    assert_eq!(letter["redrive"], Value::Null);

    let replay = |query: &str, body: &[u8]| {
        node.post(&format!("{PIPELINE}/dead-letters/replay{query}"), body)
    };
    assert_eq!(
        replay("", b"").expect(200)["trial"]["failures"][0]["record"]["value"]["number"],
        299
    );
    replay("?offset=9999", b"").problem(404, "at offset 9999");
    replay("?offset=0&partition=7", b"").problem(404, "of partition 7");
    replay("?offset=-1", b"").problem(400, "offset");
    replay("", b"words").problem(422, "not WebAssembly");
    replay("", crate::harness::stock("toolkit")).problem(422, "has no function \"obey\"");

    let newest = || get(&node, "dead-letters?limit=1")["items"][0].clone();
    assert_eq!(newest()["redrive"], "possible");
    node.post(&format!("{PIPELINE}/reset?to=latest"), "").expect(200);
    assert!(newest()["obstacle"].as_str().unwrap().contains("reset"));
    let topic = node.get(PIPELINE).expect(200)["dead_letter_topic"].as_str().unwrap().to_owned();
    node.send(&topic, [json!({"text": "someone else's"})]);
    let foreign = newest();
    assert_eq!(
        (&foreign["redrive"], &foreign["rejection"]["step"]),
        (&json!("impossible"), &Value::Null)
    );
    replay("", b"").problem(422, "did not write it");
}

#[test]
fn previews_write_nothing_and_mistakes_are_named() {
    let world = World::new();
    let (node, input) = (world.start("a"), world.topic("in"));
    let file = world.counting(TEN_SECONDS);
    let preview = |query: &str, file: &str| node.post(&format!("{PIPELINE}/preview{query}"), file);
    for route in ["state/count", "tail/count", "logs", "dead-letters", "late"] {
        node.get(&format!("{PIPELINE}/{route}")).problem(404, "no pipeline");
    }
    assert_eq!(preview("", &file).expect(200)["input_records"], 0);
    assert!(!world.cluster.topics().unwrap().keys().any(|topic| topic.contains(&world.id)));
    node.put(&format!("/v1/topics/{input}"), r#"{"partitions": 1}"#).expect(201);
    node.send_at(&input, &[1, 2, 3, 11]);
    let counts = |preview: &Value| -> Vec<Value> {
        let outputs = preview["candidate"]["outputs"].as_array().unwrap();
        outputs.iter().map(|output| output["value"]["count"].clone()).collect()
    };
    let alone = preview("?records=3", &file).expect(200);
    assert_eq!((counts(&alone), &alone["current"]), (vec![json!(2), json!(1)], &Value::Null));
    preview("", &file.replace("toolkit/count", "toolkit/cuont")).problem(422, "a mistake");
    preview("?records=0", &file).problem(400, "from 1 to");

    node.put(PIPELINE, &file).expect(201);
    node.await_counts(&world.topic("out"), &[3]);
    // The state holds the open window's record, which must not count a second time.
    let same = preview("", &file).expect(200);
    assert_eq!((counts(&same), &same["sinks"][0]["same"]), (vec![json!(3), json!(1)], &json!(2)));
    assert_eq!(counts(&same["onward"]), [1]);
    let silent_sink = format!(
        "{file}\n[steps.none]\nfrom = 'count'\nfilter = 'toolkit/where'\nparams = {{ field = 'count', above = 9 }}"
    )
    .replace("sinks.out =", "sinks.big = { from = 'none', topic = 'big' }\nsinks.out =");
    let notes = &preview("", &silent_sink).expect(200)["notes"];
    assert_eq!(*notes, json!(["neither run gave anything to sink \"big\""]));
    let longer = preview("", &file.replace("10s", "1m")).expect(200);
    assert!(longer["conflicts"][0].as_str().unwrap().contains("would change from"));
    assert_eq!(
        (&longer["sinks"][0]["added"], &longer["sinks"][0]["removed"]),
        (&json!(1), &json!(2))
    );
    assert_eq!((counts(&longer), &longer["state_entries"]), (vec![json!(4)], &json!(1)));
    assert_eq!(longer["drop_state"], json!(["count"]));
    node.await_counts(&world.topic("out"), &[3]);

    for (route, status, words) in [
        ("state/cuont", 404, "did you mean \"count\""),
        ("tail/out", 404, "no source or step"),
        ("logs?step=cuont", 404, "did you mean"),
        ("state/events", 422, "ask for one of \"count\""),
        ("state/count?key_base64=%25", 400, "base64"),
        ("state/count?kye=a", 400, "did you mean \"key\""),
        ("state/a%2Fb", 400, "name"),
        ("late?after=x", 400, "the page before"),
    ] {
        node.get(&format!("{PIPELINE}/{route}")).problem(status, words);
    }
}
