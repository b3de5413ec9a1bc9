//! A change that moves state, from the editor's plan to its rollback.

use super::NO_COMPLAINTS;
use crate::browser::Browser;
use crate::harness::{TEN_SECONDS, World};

#[test]
fn the_editor_shows_what_becomes_of_the_state_before_anything_moves() {
    let (browser, world) = (Browser::start(), World::new());
    let (node, file) = (world.start("a"), world.counting(TEN_SECONDS));
    let with_total = |name: &str| {
        format!("{file}\n[steps.{name}]\nfrom = 'events'\naggregate = 'toolkit/count'")
    };
    node.put("/v1/pipelines/counts", with_total("total")).expect(201);
    node.send_at(&world.topic("in"), &[1, 2]);
    node.await_status("counts", |status| status["counters"]["read"] == 2);

    browser.open(&node.url("/pipelines/counts/edit"));
    browser.await_text("#checks", "No mistakes");
    browser.paste_into("#text", &format!("tasks = 3\n{}", with_total("another")));
    browser.press_enter_on("#start-preview");
    let plan = browser.await_text("#plan", "1 → 3");
    for row in ["count\tstep\tmoved", "total\tstep\tdropped", "another\tstep\tnew"] {
        assert!(plan.contains(row), "{plan}");
    }
    browser.run("document.getElementById('plan').scrollIntoView()");
    browser.screenshot("plan");
    browser.press_enter_on("#deploy");
    browser.type_into("#typed-name", "counts");
    browser.press_enter_on("#proceed");
    browser.await_text("#heading", "Revision 2");
    browser.screenshot("moving");
    node.await_status("counts", |status| status["running_revision"] == 2);

    browser.follow("/pipelines/counts/revisions");
    browser.press_enter_on("#revision-1 .roll-back");
    browser.type_into("#confirm [name=drop_state]", "another");
    browser.type_into("#typed-name", "counts");
    browser.screenshot("rollback");
    browser.press_enter_on("#proceed");
    node.await_status("counts", |status| status["running_revision"] == 3);
    node.send_at(&world.topic("in"), &[3, 11]);
    node.await_counts(&world.topic("out"), &[3]);
    assert_eq!(browser.complaints(), NO_COMPLAINTS);
}
