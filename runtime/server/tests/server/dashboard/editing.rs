//! The editor: it loses no text, undoes nobody's change, and approves no mistake.

use brooklet_server::NodeConfig;
use serde_json::json;

use super::{counting_after, deploy, pipeline, upload_faulty};
use crate::browser::Browser;
use crate::harness::{TestNode, World, call};

const PIPELINE: &str = "/v1/pipelines/counts";

fn counts(world: &World, settings: &str) -> String {
    let steps = "[steps.last]\nfrom = 'events'\naggregate = 'toolkit/count'\nwindow = 'short'";
    pipeline(world, "counts", (settings, "grace = '0s'"), steps)
}

fn preview(browser: &Browser, file: &str) {
    browser.paste_into("#text", file);
    browser.press_enter_on("#start-preview");
    browser.await_text("#preview", "Preview of revision");
}

#[test]
fn a_change_that_its_author_has_not_seen_is_never_undone() {
    let (browser, world) = (Browser::start(), World::new());
    let (first, second) = world.start_two();
    second.put("/v1/windows/short", r#"{"tumbling": "10s"}"#).expect(201);
    browser.open(&first.url("/windows"));
    browser.type_into("#register [name=name]", "short");
    browser.type_into("#register [name=size]", "1h");
    browser.press_enter_on("#register button");
    browser
        .await_text("#register [role=alert]", "already a window \"short\", which is tumbling 10s");

    browser.open(&first.url("/editor"));
    preview(&browser, &counts(&world, "# mine"));
    second.put(PIPELINE, counts(&world, "# theirs")).expect(201);
    browser.press_enter_on("#deploy");
    browser.await_text("#toast", "There is already a pipeline \"counts\"");
    browser.await_text("#checks [data-line='1']", "choose another name");

    browser.open(&first.url("/pipelines/counts/edit"));
    preview(&browser, &counts(&world, "# mine"));
    second.put(PIPELINE, counts(&world, "# theirs again")).expect(201);
    browser.press_enter_on("#deploy");
    browser.await_text("#toast", "has been changed meanwhile, and is at revision 2");
    browser.await_text("#checks .added", "# theirs again");
    browser.gallery("overtaken");
    browser.press_enter_on("#rebase");
    browser.press_enter_on("#start-preview");
    browser.await_text("#changes .removed", "# theirs again");
    second.put("/v1/windows/short", r#"{"tumbling": "1h"}"#).expect(200);
    browser.press_enter_on("#deploy");
    browser.await_text("#heading", "Revision 3");
    browser.await_text("#waiting", "tumbling 10s");

    let conditional = |method, path: &str, header, tag, body: &str| {
        call(method, &second.url(path), &[(header, tag)], body.as_bytes())
    };
    assert_eq!(second.get(PIPELINE).headers["etag"], "\"3\"");
    for (method, action) in
        [("PUT", ""), ("DELETE", ""), ("POST", "/rollback"), ("POST", "/reset"), ("POST", "/pause")]
    {
        let body = if method == "PUT" { counts(&world, "") } else { String::new() };
        conditional(method, &format!("{PIPELINE}{action}"), "If-Match", "\"2\"", &body)
            .problem(412, "is at revision 3");
    }
    conditional("PUT", "/v1/pipelines/gone", "If-Match", "*", "").problem(412, "no longer");
    let stale = format!("{PIPELINE}?previewed=0");
    second.put(&stale, counts(&world, "")).problem(412, "since the preview");
    let window = second.get("/v1/windows/short").headers["etag"].to_str().unwrap().to_owned();
    conditional("PUT", "/v1/windows/short", "If-Match", &window, r#"{"tumbling": "2h"}"#)
        .expect(200);
    conditional("PUT", "/v1/windows/short", "If-Match", &window, r#"{"tumbling": "3h"}"#)
        .problem(412, "is tumbling 2h");
    conditional("DELETE", PIPELINE, "If-Match", "\"1\", \"3\"", "").expect(204);
}

#[test]
fn a_draft_outlasts_a_reload_back_and_a_restart() {
    let (browser, world) = (Browser::start(), World::new());
    let (first, second) = world.start_two();
    second.put("/v1/windows/short", r#"{"tumbling": "10s"}"#).expect(201);
    let file = counts(&world, "vars.grace = '1s'").replace("'0s'", "'${grace}'");
    second.put(&format!("{PIPELINE}?var=grace=2s"), &file).expect(201);
    browser.open(&first.url("/pipelines/counts/edit"));
    let draft = format!("# draft\n{file}");
    browser.paste_into("#text", &draft);
    browser.paste_into("[data-var=grace]", "3s");
    let assert_kept = || {
        browser.await_text("#draft", "your draft");
        assert_eq!(
            [browser.value_of("#text"), browser.value_of("[data-var=grace]")],
            [&draft, "3s"]
        );
    };
    browser.reload();
    assert_kept();
    browser.open(&first.url("/modules"));
    browser.back();
    assert_kept();

    let listen = first.address;
    drop(first);
    browser.type_into("#text", " ");
    browser.await_text("#checks", "The node did not answer");
    let first = TestNode::start(NodeConfig { listen, ..world.config("a") });
    browser.await_text("#checks", "No mistakes");
    browser.press_enter_on("#draft .discard");
    crate::harness::eventually(|| browser.value_of("#text"), |text| *text == file);

    browser.open(&first.url(&format!("/topics/{}", world.topic("in"))));
    browser.paste_into("#send textarea", r#"{"key": "sent", "value": 1}"#);
    // In one script, so that the typing comes before the answer.
    browser.run(
        "document.querySelector('#send').requestSubmit();
         document.querySelector('#send textarea').value += '\\ntyped meanwhile'",
    );
    browser.await_text("#toast", "Wrote 1 record");
    assert_eq!(browser.value_of("#send textarea"), "typed meanwhile");
}

#[test]
fn topics_that_kafka_lacks_or_refuses_are_marked_at_their_lines() {
    let (browser, world) = (Browser::start(), World::new());
    let ((first, second), input) = (world.start_two(), world.topic("in"));
    second.put(&format!("/v1/topics/{input}"), "{}").expect(201);
    browser.open(&first.url("/editor"));
    let output = world.topic("out");
    let file = format!(
        "name = 'copy'\n[sources.events]\ntopic = '{input}n'\n[sinks.out]\nfrom = 'events'\ntopic = '{output}'\n\
         [topics.'{output}']\npartitions = 1\nreplication = 7\n"
    );
    browser.paste_into("#text", &file);
    browser.await_text("#checks [data-line='3']", &format!("did you mean \"{input}\""));
    browser.await_text("#checks [data-line='9']", "replication factor");
    assert_eq!(browser.count("#lines > [data-mistake]:is(:nth-child(3), :nth-child(9))"), 2);
    let errors = &second.put("/v1/pipelines/copy", &file).problem(422, "2 mistakes")["errors"];
    assert_eq!([&errors[0]["line"], &errors[1]["line"]], [3, 9]);
    assert!(!world.cluster.topics().unwrap().contains_key(&output));
}

#[test]
fn a_preview_counts_each_record_once_and_says_what_halts() {
    let (browser, world) = (Browser::start(), World::new());
    let ((first, second), input) = (world.start_two(), world.topic("in"));
    upload_faulty(&second);
    let file = |settings: &str, function| {
        pipeline(&world, "counts", (settings, ""), &counting_after(function, ""))
    };
    deploy(&second, "counts", &file("on_error = 'halt'", "obey"));
    second.send(&input, vec![json!({"key": "a", "value": {}}); 50]);
    first.await_status("counts", |it| it["counters"]["read"] == 50 && it["lag"] == 0);
    browser.open(&first.url("/pipelines/counts/edit"));
    preview(&browser, &file("on_error = 'halt' # again", "obey"));
    for run in ["#recent", "#onward"] {
        browser.await_text(&format!("{run} .outputs .payload"), r#""count":50"#);
    }
    // With only some of the input, the state still gives the whole total.
    let partly =
        second.post(&format!("{PIPELINE}/preview?records=20"), file("", "obey")).expect(200);
    let totals =
        [&partly, &partly["onward"]].map(|runs| &runs["candidate"]["outputs"][0]["value"]["count"]);
    assert_eq!(totals, [10, 50]);
    assert!(partly["notes"][0].as_str().unwrap().contains("lack the older records"), "{partly}");

    second.send(&input, [json!({"key": "a", "value": {"do": "error"}})]);
    first.await_status("counts", |status| status["state"] == "failed");
    preview(&browser, &file("on_error = 'halt' # once more", "obey"));
    browser.await_text("#onward", "This revision would halt");
    browser.await_text("#preview", "it halted in the preview");
    preview(&browser, &file("on_error = 'halt'", "identity"));
    let onward = browser.await_text("#onward", "The current revision halts");
    assert!(onward.contains("1 unread record") && onward.contains(r#""count":51"#), "{onward}");
    browser.gallery("preview-halts");
}
