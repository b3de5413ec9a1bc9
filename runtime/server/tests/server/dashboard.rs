//! The dashboard, as someone in front of Chromium sees it.

mod repairing;
mod reshaping;
mod signing_in;
mod watching;

use serde_json::Value;

use crate::browser::Browser;

const NO_COMPLAINTS: [Value; 0] = [];

/// It breaks out of an attribute, a cell or a textarea that does not escape it.
const HOSTILE: &str = "'></td></textarea><img src=x onerror=document.title='run'><b>&amp;";

#[track_caller]
fn assert_shown_as_text(browser: &Browser, selector: &str) {
    browser.await_text(selector, HOSTILE);
    assert_eq!(browser.count("main :is(img, script, b)"), 0);
}
