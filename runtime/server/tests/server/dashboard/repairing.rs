//! From an upload to a deletion, with nothing but the dashboard.

use serde_json::json;

use super::{HOSTILE, NO_COMPLAINTS, assert_shown_as_text};
use crate::browser::Browser;
use crate::harness::{TestNode, World};

/// `faulty/obey` fails on a record that asks it to, and `faulty/identity` does not.
fn totals(world: &World, function: &str) -> String {
    let (input, output) = (world.topic("in"), world.topic("out"));
    format!(
        r#"name = "totals"
steps.clean = {{ from = "events", map = "faulty/{function}" }}
steps.total = {{ from = "clean", aggregate = "toolkit/count" }}
sources.events.topic = "{input}"
sinks.out = {{ from = "total", topic = "{output}" }}
topics."{input}".partitions = 1
# {HOSTILE}
"#
    )
}

fn upload(browser: &Browser) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("faulty.wasm");
    std::fs::write(&file, brooklet_sandbox::stock::FAULTY).unwrap();
    browser.follow("/modules");
    browser.type_into("#upload [name=file]", file.to_str().unwrap());
    browser.press_enter_on("#upload button");
    browser.await_text("#module-faulty", "faulty/obey\tmap");
    browser.gallery("modules");
}

fn deploy(browser: &Browser, world: &World) {
    browser.follow("/");
    browser.follow("/editor");
    browser.await_text("#checks", "No mistakes");
    browser.paste_into("#text", &totals(world, "obay"));
    browser.await_text("#checks", "did you mean \"obey\"");
    assert_eq!(browser.count("#lines > [data-mistake]"), 1);
    assert_eq!(browser.count("#lines > [data-mistake*=obay]:nth-child(2)"), 1);
    assert_eq!(browser.count("#start-preview:enabled, #deploy"), 0);
    browser.gallery("editor");
    browser.paste_into("#text", &totals(world, "obey"));
    browser.press_enter_on("#start-preview");
    browser.await_text("#preview", "no input to try it on");
    browser.press_enter_on("#deploy");
    browser.await_text("#heading", "Running");
}

fn look_up(browser: &Browser, count: u64) {
    browser.follow("/pipelines/totals/state");
    browser.await_text("#state", "other");
    browser.type_into("#look-up [name=key]", HOSTILE);
    browser.press_enter_on("#look-up button");
    browser.await_text("#state tbody tr:only-child .payload", &format!(r#""count":{count}"#));
    assert_shown_as_text(browser, "#state");
}

fn replay(browser: &Browser, outcome: &str) {
    browser.follow("/pipelines/totals/dead-letters");
    browser.press_enter_on(".letter summary");
    browser.press_enter_on(".letter .replay");
    browser.await_text(".letter [role=status]", outcome);
    assert_shown_as_text(browser, ".letter [role=status]");
}

fn status(node: &TestNode, field: &str) -> serde_json::Value {
    node.get("/v1/pipelines/totals").expect(200)[field].take()
}

#[test]
fn a_fault_is_found_mended_and_rolled_back() {
    let browser = Browser::start();
    let world = World::new();
    let node = world.start("a");
    browser.open(&node.url("/"));
    upload(&browser);
    deploy(&browser, &world);

    browser.follow("/pipelines/totals/tail?step=clean");
    browser.await_text("#tail", "Listening to clean");
    let records = [
        json!({"key": "other", "value": {"id": 9_007_199_254_740_993_u64}}),
        json!({"key": HOSTILE, "value": {"do": "print", "text": HOSTILE}}),
        json!({"key": HOSTILE, "value": {"do": HOSTILE}}),
    ];
    node.send(&world.topic("in"), records);
    assert_shown_as_text(&browser, "#tail tbody .text");
    assert_shown_as_text(&browser, "#tail tbody .payload");
    browser.await_text("#tail", r#"{"id":9007199254740993}"#);
    browser.follow("/pipelines/totals");
    browser.await_text("#sink-out", &format!("{HOSTILE}\t1"));
    browser.await_text("#graph", "1 failed");
    browser.follow("/pipelines/totals/logs");
    assert_shown_as_text(&browser, "#logs");
    browser.gallery("logs");
    look_up(&browser, 1);
    replay(&browser, "It fails under revision 1 too");
    browser.await_text(".letter .facts", "faulty@1");
    browser.gallery("dead-letters");

    browser.follow("/pipelines/totals/edit");
    browser.await_text("#checks", "No mistakes");
    assert_eq!(browser.run("return document.getElementById('text').value"), totals(&world, "obey"));
    browser.paste_into("#text", &totals(&world, "identity"));
    browser.press_enter_on("#start-preview");
    browser.await_text("#changes .added", "faulty/identity");
    assert_shown_as_text(&browser, ".differences");
    browser.gallery("preview");
    assert_eq!(status(&node, "revision"), 1);
    browser.press_enter_on("#deploy");
    browser.await_text("#heading", "Revision 2");
    node.await_status("totals", |status| status["settled"] == true);

    replay(&browser, "It passes under revision 2");
    browser.confirm("#redrive", "going back in");
    browser.await_text(".letter summary .good", "redriven");
    look_up(&browser, 2);

    browser.follow("/pipelines/totals/revisions");
    browser.confirm("#revision-1 .roll-back", "Rolled back to revision 1");
    browser.await_text("#revision-3", "rollback to 1");
    browser.await_text("#revision-3 .added", "faulty/obey");
    browser.press_enter_on("#revision-3 summary");
    assert_shown_as_text(&browser, "#revision-3 pre");
    browser.gallery("revisions");

    browser.press_enter_on("#pause");
    browser.press_enter_on("#cancel");
    assert_eq!(status(&node, "pause_ordered"), false);
    browser.confirm("#pause", "Pausing");
    browser.await_text("#heading .badge", "Paused");
    browser.confirm("#pause", "Resuming");
    browser.await_text("#heading .badge", "Running");

    browser.press_enter_on("#reset");
    browser.type_into("#confirm [name=to]", "latest");
    browser.type_into("#typed-name", "total");
    assert_eq!(browser.count("#proceed:enabled"), 0);
    browser.type_into("#typed-name", "s");
    browser.press_enter_on("#proceed");
    browser.await_text("#revision-4", "reset to latest");
    browser.press_enter_on("#delete");
    browser.type_into("#typed-name", "totals");
    browser.press_enter_on("#proceed");
    browser.await_text("main", "No pipelines yet");
    browser.await_text("#toast", "Deleted totals");
    assert_eq!(browser.complaints(), NO_COMPLAINTS);
}
