//! `where`: keeps the records whose field meets every condition given.

use brooklet_json::{Json, Unreadable};
use brooklet_sdk::prelude::*;
use regex_lite::Regex;

use crate::field::Field;
use crate::number::Number;

#[derive(Deserialize)]
struct Conditions {
    field: Field,
    equals: Option<Wanted>,
    not_equals: Option<Wanted>,
    above: Option<Number>,
    below: Option<Number>,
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
    let Some(written) = field.find(document)? else {
        // What is not there differs from everything, and meets no other condition.
        return Ok(equals.is_none() && above.is_none() && below.is_none() && matches.is_none());
    };
    if above.is_some() || below.is_some() {
        let number = field.read_number(written)?;
        if above.as_ref().is_some_and(|bound| number.compare(bound).is_le())
            || below.as_ref().is_some_and(|bound| number.compare(bound).is_ge())
        {
            return Ok(false);
        }
    }
    if equals.is_none() && not_equals.is_none() && matches.is_none() {
        return Ok(true);
    }
    let json = Json::parse(written.as_bytes())?;
    let is_equal = |wanted: &Option<Wanted>| wanted.as_ref().map(|it| it.is(json)).transpose();
    let is_match = |pattern: &Pattern| -> Result<bool> {
        Ok(pattern.0.is_match(str::from_utf8(&json.text()?)?))
    };
    Ok(is_equal(equals)? != Some(false)
        && is_equal(not_equals)? != Some(true)
        && matches.as_ref().map_or(Ok(true), is_match)?)
}

/// A value to compare with. As with keys, 42, 42.0 and "42" are equal.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
enum Wanted {
    Number(Number),
    /// Any other, as a key would spell it.
    Text(Vec<u8>),
}

impl TryFrom<Value> for Wanted {
    type Error = Unreadable;

    fn try_from(value: Value) -> Result<Wanted, Unreadable> {
        let json = value.to_string();
        match Number::parse(&json) {
            Some(number) => Ok(Wanted::Number(number)),
            None => Ok(Wanted::Text(Json::parse(json.as_bytes())?.canonical_text()?.into())),
        }
    }
}

impl Wanted {
    fn is(&self, json: Json<'_>) -> Result<bool> {
        let text = json.text()?;
        Ok(match self {
            Wanted::Number(wanted) => {
                Number::parse(str::from_utf8(&text)?).is_some_and(|it| it.compare(wanted).is_eq())
            }
            Wanted::Text(wanted) => {
                *text == **wanted || json.canonical_text().is_ok_and(|text| *text == **wanted)
            }
        })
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
            (json!(9_007_199_254_740_993_i64), json!({"above": 9_007_199_254_740_992_i64}), true),
            (json!("450000000000000000002"), json!({"above": "450000000000000000001"}), true),
            (json!("30"), json!({"above": 20}), true),
            (json!(42.0), json!({"equals": "42"}), true),
            (json!({"a": 1.0, "b": 2}), json!({"equals": {"b": 2, "a": 1}}), true),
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
