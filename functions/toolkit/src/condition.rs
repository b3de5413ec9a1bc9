//! `where`: keeps the records whose field meets every condition given.

use std::borrow::Cow;

use brooklet_sdk::prelude::*;
use regex_lite::Regex;

use crate::field::Field;

#[derive(Deserialize)]
struct Conditions {
    field: Field,
    equals: Option<Value>,
    not_equals: Option<Value>,
    above: Option<f64>,
    below: Option<f64>,
    matches: Option<Pattern>,
}

#[derive(Deserialize)]
#[serde(try_from = "Conditions")]
pub(crate) struct SomeConditions(Conditions);

impl TryFrom<Conditions> for SomeConditions {
    type Error = &'static str;

    fn try_from(conditions: Conditions) -> Result<SomeConditions, &'static str> {
        match conditions {
            Conditions {
                equals: None,
                not_equals: None,
                above: None,
                below: None,
                matches: None,
                ..
            } => Err("give at least one of equals, not_equals, above, below and matches"),
            _ => Ok(SomeConditions(conditions)),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<Pattern, String> {
        Regex::new(&pattern)
            .map(Pattern)
            .map_err(|error| format!("{pattern:?} is not a regular expression: {error}"))
    }
}

pub(crate) fn holds(document: &str, conditions: Params<SomeConditions>) -> Result<bool> {
    let Conditions { field, equals, not_equals, above, below, matches } = &conditions.0;
    let Some(json) = field.find(document)? else {
        // What is not there differs from everything, and meets no other condition.
        return Ok(equals.is_none() && above.is_none() && below.is_none() && matches.is_none());
    };
    if above.is_some() || below.is_some() {
        let number = field.read_number(json)?;
        if above.is_some_and(|bound| number <= bound) || below.is_some_and(|bound| number >= bound)
        {
            return Ok(false);
        }
    }
    let text = unquote(json)?;
    Ok(equals.as_ref().is_none_or(|wanted| is_equal(json, &text, wanted))
        && not_equals.as_ref().is_none_or(|unwanted| !is_equal(json, &text, unwanted))
        && matches.as_ref().is_none_or(|pattern| pattern.0.is_match(&text)))
}

/// A string's contents, or any other value as it is written.
fn unquote(json: &str) -> Result<Cow<'_, str>> {
    Ok(match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(contents) if contents.contains('\\') => Cow::Owned(serde_json::from_str(json)?),
        contents => Cow::Borrowed(contents.unwrap_or(json)),
    })
}

/// As with keys, 42 and "42" are equal. So are 1 and 1.0.
fn is_equal(json: &str, text: &str, wanted: &Value) -> bool {
    match wanted {
        Value::String(wanted) => text == wanted,
        Value::Number(wanted) => text.parse::<serde_json::Number>().is_ok_and(|found| {
            // Large ids that differ can round to one float.
            if found.is_f64() || wanted.is_f64() {
                found.as_f64() == wanted.as_f64()
            } else {
                found == *wanted
            }
        }),
        Value::Bool(wanted) => text.parse() == Ok(*wanted),
        _ => serde_json::from_str::<Value>(json).is_ok_and(|found| found == *wanted),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(field: Value, mut conditions: Value) -> Result<bool> {
        conditions["field"] = "f".into();
        holds(&json!({"f": field}).to_string(), Params::from_json(conditions)?)
    }

    #[test]
    fn every_condition_must_hold() {
        for (field, conditions, expected) in [
            (json!("e\"n"), json!({"equals": "e\"n"}), true),
            (json!("42"), json!({"equals": 42}), true),
            (json!(42), json!({"equals": "42"}), true),
            (json!(1.0), json!({"equals": 1}), true),
            (json!(9_007_199_254_740_993_i64), json!({"equals": 9_007_199_254_740_992_i64}), false),
            (json!(true), json!({"not_equals": true}), false),
            (json!([1]), json!({"equals": [1]}), true),
            (json!(5), json!({"above": 4, "below": 6}), true),
            (json!(5), json!({"above": 5}), false),
            (json!(5), json!({"below": 5}), false),
            (json!(5), json!({"above": 4, "not_equals": 5}), false),
            (json!("an error here"), json!({"matches": "err(or)?"}), true),
            (json!("an error here"), json!({"matches": "^error"}), false),
            (json!(null), json!({"not_equals": 1}), true),
            (json!(null), json!({"not_equals": 1, "below": 1}), false),
        ] {
            assert_eq!(
                check(field.clone(), conditions.clone()).unwrap(),
                expected,
                "{field} {conditions}"
            );
        }
    }

    #[test]
    fn mistakes_are_named() {
        let error = |conditions| check(json!("x"), conditions).unwrap_err().to_string();
        assert!(error(json!({})).contains("give at least one of equals"));
        assert!(error(json!({"matches": "("})).contains("not a regular expression"));
        assert!(error(json!({"equal": 1})).contains("has no parameter \"equal\""));
        assert!(error(json!({"above": 1})).contains("is not a number"));
    }
}
