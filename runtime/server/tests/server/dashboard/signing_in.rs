//! A node with tokens, and what each of them is shown.

use brooklet_server::{NodeConfig, Tokens};
use serde_json::json;

use super::{HOSTILE, NO_COMPLAINTS, assert_shown_as_text};
use crate::browser::Browser;
use crate::harness::{READ_TOKEN, TEN_SECONDS, TOKEN, TestNode, World};

const WRITE_CONTROLS: &str =
    "[data-action], [data-form], [data-show], #text, a[href='/editor'], a[href$='/edit']";

fn sign_in(browser: &Browser, token: &str) {
    browser.type_into("#sign-in [name=token]", token);
    browser.press_enter_on("#sign-in button");
}

#[test]
fn the_full_token_may_write_and_the_read_token_is_offered_nothing() {
    let browser = Browser::start();
    let world = World::new();
    let node = world.start_guarded("a");
    browser.open(&node.url("/windows"));
    sign_in(&browser, "neither-of-the-tokens");
    browser.await_text("#sign-in", "That token is unknown");
    browser.gallery("sign-in");
    sign_in(&browser, TOKEN);

    browser.await_text("#windows", "No windows are registered");
    browser.type_into("#register [name=name]", "often");
    browser.type_into("#register [name=kind]", "hopping");
    browser.type_into("#register [name=size]", "1m");
    browser.type_into("#register [name=every]", "10s");
    browser.press_enter_on("#register button");
    browser.await_text("#window-often", "hopping 1m every 10s");
    browser.type_into("#register [name=name]", "berlin");
    browser.type_into("#register [name=kind]", "calendar");
    browser.type_into("#register [name=time_zone]", "Europe/Berlin");
    browser.press_enter_on("#register button");
    browser.await_text("#window-berlin", "by the clocks of Europe/Berlin");
    browser.gallery("windows");

    let topic = world.topic("in");
    browser.follow("/topics");
    browser.type_into("#register [name=name]", &topic);
    browser.type_into("#register [name=partitions]", "1");
    browser.press_enter_on("#register button");
    browser.follow(&format!("/topics/{topic}"));
    // It has no key, so the count fails on it.
    browser.paste_into("#send textarea", &json!({"value": {HOSTILE: 1}}).to_string());
    browser.press_enter_on("#send button");
    assert_shown_as_text(&browser, "#records thead");
    assert_eq!(browser.complaints(), NO_COMPLAINTS);

    browser.follow("/topics");
    browser.paste_into("#register [name=name]", HOSTILE);
    browser.press_enter_on("#register button");
    assert_shown_as_text(&browser, "#register [role=alert]");
    assert_eq!(browser.complaints().len(), 1, "Chromium logs the refusal, and nothing else");

    let file = world.counting("\"often\"");
    node.put("/v1/pipelines/counts", &file).expect(201);
    node.put("/v1/pipelines/counts", format!("# again\n{file}")).expect(201);
    node.await_status("counts", |status| status["counters"]["failed"] == 1);
    let topic = format!("/topics/{topic}");
    let pages = [
        "/",
        "/modules",
        "/topics",
        &topic,
        "/windows",
        "/editor",
        "/pipelines/counts/edit",
        "/pipelines/counts/dead-letters",
        "/pipelines/counts/revisions",
    ];
    let has_controls = |path: &&str| {
        browser.open(&node.url(path));
        browser.count(WRITE_CONTROLS) != 0
    };
    assert_eq!(pages.into_iter().filter(has_controls).collect::<Vec<_>>(), pages);
    browser.press_enter_on("#sign-out");
    sign_in(&browser, READ_TOKEN);
    browser.await_text("#pipelines", "counts");
    assert_eq!(pages.into_iter().find(has_controls), None);
    browser.await_text("#revision-2 .added", "# again");
    browser.follow("/pipelines/counts/tail");
    browser.await_text("#tail", "Listening to events");
    assert_eq!(browser.complaints(), NO_COMPLAINTS);

    // Signing out in another tab ends this one's too.
    browser.run("fetch('/sign-out', { method: 'POST' })");
    browser.await_text("h1", "Sign in");
}

#[test]
fn a_draft_outlasts_a_lapsed_sign_in_and_another_cluster_on_the_host_signs_nobody_out() {
    const OTHER_TOKEN: &str = "other+token/0123456789";
    let (browser, world, elsewhere) = (Browser::start(), World::new(), World::new());
    let (node, _second) = (world.start_guarded("a"), world.start_guarded("b"));
    let tokens = Some(Tokens::new(OTHER_TOKEN, None).unwrap());
    let other = TestNode::start(NodeConfig { tokens, ..elsewhere.config("a") });
    for (node, token) in [(&node, TOKEN), (&other, OTHER_TOKEN)] {
        browser.open(&node.url("/"));
        sign_in(&browser, token);
        browser.await_text("main", "No pipelines yet");
    }
    browser.open(&node.url("/editor"));
    browser.await_text("#checks", "No mistakes");

    browser.run("return fetch('/sign-out', { method: 'POST' }).then(() => null)");
    let file = world.counting(TEN_SECONDS);
    browser.paste_into("#text", &file);
    browser.await_text("#checks", "Your sign-in has lapsed");
    browser.press_enter_on("#checks .sign-in");
    sign_in(&browser, TOKEN);
    browser.await_text("#checks", "No mistakes");
    assert_eq!(browser.value_of("#text"), file);
    browser.open(&other.url("/"));
    browser.await_text("main", "No pipelines yet");
}

#[test]
fn a_token_that_is_made_on_the_page_sees_its_own_until_it_is_revoked() {
    let (browser, world) = (Browser::start(), World::new());
    let node = world.start_guarded("a");
    let file = world.counting(TEN_SECONDS);
    node.put("/v1/pipelines/counts", &file).expect(201);
    browser.open(&node.url("/tokens"));
    sign_in(&browser, TOKEN);
    for (field, text) in [
        ("name", "risk"),
        ("pipelines", "risk-*"),
        ("topics", &world.topic("*")),
        ("expires", "90d"),
    ] {
        browser.type_into(&format!("#create [name={field}]"), text);
    }
    browser.press_enter_on("#create button");
    let token = browser.await_text("#made pre", "brk_");
    browser.await_text("#token-risk", "risk-*");
    browser.gallery("tokens");

    let ask = |method, name: &str| {
        let file = file.replace("\"counts\"", &format!("{name:?}"));
        node.call_as(Some(&token), method, &format!("/v1/pipelines/{name}"), file.as_bytes())
    };
    ask("PUT", "risk-own").expect(201);
    ask("DELETE", "counts").problem(403, "may not");
    let hostile = url::form_urlencoded::byte_serialize(HOSTILE.as_bytes()).collect::<String>();
    assert_eq!(ask("DELETE", &hostile.replace('+', "%20")).status, 403);
    browser.follow("/audit?who=risk");
    browser.await_text("#audit", "refused");
    assert_shown_as_text(&browser, "#audit");
    browser.gallery("audit");
    browser.open(&node.url("/tokens"));
    assert!(!browser.await_text("main", "risk-*").contains(&token));
    browser.confirm("#token-risk button", "Revoked the token risk");
    browser.await_text("#token-risk", "revoked");

    let token =
        node.make_token("risk", json!({"scope": {"pipelines": ["risk-*"], "status_only": true}}));
    browser.press_enter_on("#sign-out");
    sign_in(&browser, &token);
    assert!(!browser.await_text("#pipelines", "risk-own").contains("counts"));
    browser.follow("/pipelines/risk-own");
    browser.await_text("h1", "risk-own");
    assert_eq!(
        browser.count(&format!("{WRITE_CONTROLS}, a[href='/tokens'], a[href$='/state']")),
        0
    );
    browser.gallery("status-only");
    assert_eq!(browser.complaints(), NO_COMPLAINTS);
    node.delete("/v1/tokens/risk").expect(204);
    browser.await_text("h1", "Sign in");
}
