//! `${secret:name}` in `params`, which only the node that runs the function fills in.
//!
//! A text that refers to a secret is held as `{"${secret}": [TEXT, NAME, TEXT, …]}`. No text that a
//! variable or an escape gives can then pass for a reference.

use brooklet_record::text::quote;
use serde_json::{Value, json};

pub(super) const PREFIX: &str = "secret:";
const MARK: &str = "${secret}";

/// Only these, so that no two names share a variable of the environment, and none is a path.
pub(super) fn check_name(name: &str) -> Result<(), String> {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
    if (1..=100).contains(&name.len()) && name.bytes().all(is_allowed) {
        return Ok(());
    }
    let shown = quote(name.as_bytes());
    Err(format!("a secret's name is up to 100 lower-case letters, digits and '_', not {shown}"))
}

/// `pieces` are text and names by turns, and begin with text.
pub(super) fn hold(mut pieces: Vec<String>) -> Value {
    if pieces.len() == 1 { pieces.remove(0).into() } else { json!({ MARK: pieces }) }
}

/// `params` with each secret replaced by what `value_of` gives for its name.
pub fn fill_secrets(
    params: &Value,
    value_of: &mut dyn FnMut(&str) -> Result<String, String>,
) -> Result<Value, String> {
    match (params, params.get(MARK).and_then(Value::as_array)) {
        (_, Some(pieces)) => {
            let texts = pieces.iter().map(|piece| piece.as_str().unwrap_or_default()).enumerate();
            let filled = texts.map(|(index, text)| match index % 2 {
                0 => Ok(text.to_owned()),
                _ => check_name(text).and_then(|()| value_of(text)),
            });
            filled.collect::<Result<String, _>>().map(Value::String)
        }
        (Value::Array(items), _) => items.iter().map(|item| fill_secrets(item, value_of)).collect(),
        (Value::Object(members), _) => members
            .iter()
            .map(|(name, value)| Ok((name.clone(), fill_secrets(value, value_of)?)))
            .collect(),
        _ => Ok(params.clone()),
    }
}
