//! The dashboard, as someone in front of Chromium sees it.

mod claims;
mod editing;
mod open_windows;
mod outages;
mod reading;
mod repairing;
mod reshaping;
mod signing_in;
mod watching;

use serde_json::Value;

use crate::browser::Browser;
use crate::harness::{TestNode, World};

const NO_COMPLAINTS: [Value; 0] = [];

/// It breaks out of an attribute, a cell or a textarea that does not escape it.
const HOSTILE: &str = "'></td></textarea><img src=x onerror=document.title='run'><b>&amp;";

#[track_caller]
fn assert_shown_as_text(browser: &Browser, selector: &str) {
    browser.await_text(selector, HOSTILE);
    assert_eq!(browser.count("main :is(img, script, b)"), 0);
}

/// The pipeline `name`, from `in` to `out`. `settings` begin its file, and `steps` end it, with
/// one called `last`. Its source is `events`, and has `source` among its keys.
fn pipeline(world: &World, name: &str, (settings, source): (&str, &str), steps: &str) -> String {
    let (input, output) = (world.topic("in"), world.topic("out"));
    format!(
        r#"name = "{name}"
{settings}
topics."{input}".partitions = 2
sinks.out = {{ from = "last", topic = "{output}" }}

[sources.events]
topic = "{input}"
{source}

{steps}
"#
    )
}

/// `faulty/obey` fails on a record that asks it to, and `faulty/identity` does not.
fn counting_after(function: &str, window: &str) -> String {
    format!(
        "[steps.clean]\nfrom = 'events'\nmap = 'faulty/{function}'\n\n\
         [steps.last]\nfrom = 'clean'\naggregate = 'toolkit/count'\n{window}"
    )
}

#[track_caller]
fn deploy(node: &TestNode, name: &str, file: &str) {
    node.put(&format!("/v1/pipelines/{name}"), file).expect(201);
    node.await_status(name, |status| status["settled"] == true);
}

fn upload_faulty(node: &TestNode) {
    node.put("/v1/modules/faulty", brooklet_sandbox::stock::FAULTY).expect(201);
}
