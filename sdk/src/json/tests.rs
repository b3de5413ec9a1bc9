//! The quick reader against `serde_json`, on documents and on seeded damage to them.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Raw, from_str, quick};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Everything {
    text: String,
    small: u8,
    signed: i64,
    large: u64,
    single: f32,
    double: f64,
    flag: bool,
    maybe: Option<i32>,
    list: Vec<f64>,
    inner: Option<Box<Everything>>,
    by_number: BTreeMap<u32, String>,
    either: Option<Either>,
    any: Value,
    raw: Option<Box<RawValue>>,
    #[serde(deserialize_with = "as_written")]
    written: String,
    #[serde(deserialize_with = "forgiving")]
    forgiven: String,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
#[expect(dead_code, reason = "it is compared as text")]
enum Either {
    Number(u8),
    Pair(bool, char),
}

fn forgiving<'a, D: Deserializer<'a>>(reader: D) -> Result<String, D::Error> {
    Ok(u8::deserialize(reader).map_or_else(|error| error.to_string(), |it| it.to_string()))
}

fn as_written<'a, D: Deserializer<'a>>(reader: D) -> Result<String, D::Error> {
    Ok(Raw::deserialize(reader)?.get().into())
}

const DOCUMENTS: [&str; 9] = [
    r#"{"written": {"a": [-1.50e3, "b", null]} ,"small":0}"#,
    r#"{"written":["\"",0],"inner":{"written":7}}"#,
    r#"{"text":"PS004X","signed":1766690000123,"double":1.2345678901234567,"other":-1.5e-3}"#,
    r#" { "small" : 255 , "flag" : true , "maybe" : null , "list" : [ 1 , -0 , 2.5E+2 ] } "#,
    r#"{"large":18446744073709551615,"signed":-9223372036854775808,"single":16777217.5}"#,
    r#"{"t\u0065xt":"a\"é\n","inner":{"inner":{"flag":false,"list":[]},"maybe":-7},"x":"\\"}"#,
    r#"{"by_number":{"1":"a"},"either":[true,"c"],"any":{"a":[1,{}]},"raw":[1, 2],"y":[{}]}"#,
    r#"{"double":1e308,"single":3e38,"forgiven":7,"z":null,"text":"longer than two words"}"#,
    "{}",
];

/// They are compared as text, which tells -0.0 from 0.0.
#[track_caller]
fn assert_same<T: DeserializeOwned + Debug>(text: &str) {
    let (ours, theirs) = (from_str::<T>(text), serde_json::from_str::<T>(text));
    assert_eq!(format!("{ours:?}"), format!("{theirs:?}"), "{text}");
}

#[test]
fn sound_documents_need_no_second_reading() {
    for text in DOCUMENTS {
        assert!(quick::read(PhantomData::<Everything>, text).is_some(), "{text}");
        assert_same::<Everything>(text);
    }
}

#[test]
fn damaged_documents_give_the_same_values_and_errors() {
    const PIECES: [&str; 24] = [
        "",
        "\"",
        "\\",
        ",",
        ":",
        "{",
        "}",
        "[",
        "]",
        "0",
        "9",
        "-",
        "+",
        ".",
        "e",
        " ",
        "\n",
        "\0",
        "\u{1f}",
        "é",
        "null",
        "true",
        "99999999999999999999",
        "/",
    ];
    let mut seed = 1_u64;
    let mut below = |bound: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % bound
    };
    for _ in 0..40_000 {
        let mut text = DOCUMENTS[below(DOCUMENTS.len())].to_owned();
        for _ in 0..=below(2) {
            let start = text.floor_char_boundary(below(text.len() + 1));
            let end = text.floor_char_boundary(start + below(3));
            text.replace_range(start..end, PIECES[below(PIECES.len())]);
        }
        assert_same::<Everything>(&text);
        assert_same::<Everything>(&text[..text.floor_char_boundary(below(text.len() + 1))]);
    }
}

#[test]
fn a_value_may_stand_alone() {
    let scalars =
        ["", " ", "0", "-0", "-0.0", "01", "1.", "7 ", "7\0", "1e999", "\"\"", "\"a", "nul"];
    for text in scalars {
        assert_same::<f64>(text);
        assert_same::<Option<i8>>(text);
        assert_same::<Box<str>>(text);
    }
}

#[test]
fn nesting_ends_where_serde_json_ends_it() {
    for levels in [31, 32, 33, 126, 127, 128] {
        assert_same::<Everything>(&(r#"{"inner":"#.repeat(levels) + "{}" + &"}".repeat(levels)));
    }
}
