//! The SDK's JSON reader gives the values and the errors that serde_json does.

#![no_main]

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Fields<'a> {
    b: bool,
    d: f64,
    f: f32,
    i: i64,
    u: u8,
    s: String,
    t: &'a str,
    l: Vec<Option<f64>>,
    m: BTreeMap<i8, char>,
    o: Option<Box<Fields<'a>>>,
    v: serde_json::Value,
    r: Option<brooklet_sdk::json::Raw<'a>>,
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let ours = brooklet_sdk::json::from_str::<Fields>(text);
    // As text, which tells -0.0 from 0.0.
    assert_eq!(format!("{ours:?}"), format!("{:?}", serde_json::from_str::<Fields>(text)));
});
