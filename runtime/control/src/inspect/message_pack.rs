//! MessagePack, in which the SDKs store state, as JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use rmpv::Value as Packed;
use serde_json::{Number, Value, json};

const NESTING: usize = 200;

/// None unless `bytes` are one value. The Rust SDK may add a second: how its numbers were spelled.
pub(super) fn to_json(mut bytes: &[u8]) -> Option<Value> {
    let next = |bytes: &mut &[u8]| rmpv::decode::read_value_with_max_depth(bytes, NESTING).ok();
    let packed = next(&mut bytes)?;
    let is_whole = bytes.is_empty() || (next(&mut bytes)?.is_map() && bytes.is_empty());
    is_whole.then(|| shown(packed))?
}

/// Also takes what JSON lacks: keys that are not text, bytes, and infinities.
fn shown(packed: Packed) -> Option<Value> {
    let binary = |bytes: &[u8]| json!({ "base64": BASE64.encode(bytes) });
    let float = |it: f64| Number::from_f64(it).map_or_else(|| it.to_string().into(), Value::Number);
    let member = |(key, value)| {
        let name = match shown(key)? {
            Value::String(name) => name,
            // Each level of keys within keys would double the escapes in their text.
            key => Some(key.to_string()).filter(|text| !text.contains(r#"\\\""#))?,
        };
        Some((name, shown(value)?))
    };
    Some(match packed {
        Packed::Nil => Value::Null,
        Packed::Boolean(truth) => truth.into(),
        Packed::Integer(it) => it.as_i64().map(Value::from).or(it.as_u64().map(Value::from))?,
        Packed::F32(it) => float(it.into()),
        Packed::F64(it) => float(it),
        Packed::String(text) => text.into_str()?.into(),
        Packed::Binary(bytes) => binary(&bytes),
        // The Python SDK keeps a number's spelling in one.
        Packed::Ext(_, data) => serde_json::from_slice(&data).map_or(binary(&data), Value::Number),
        Packed::Array(items) => items.into_iter().map(shown).collect::<Option<_>>()?,
        Packed::Map(entries) => {
            Value::Object(entries.into_iter().map(member).collect::<Option<_>>()?)
        }
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn what_json_lacks_is_still_shown() {
        let state =
            (BTreeMap::from([(7, f64::INFINITY)]), BTreeMap::from([((1, "a"), None::<u8>)]));
        let bytes = rmp_serde::to_vec_named(&state).unwrap();
        assert_eq!(to_json(&bytes), Some(json!([{"7": "inf"}, {r#"[1,"a"]"#: null}])));
        assert_eq!(to_json(&[0xc4, 1, 0xff]), Some(json!({"base64": "/w=="})));
    }

    #[test]
    fn state_that_keeps_a_numbers_spelling_is_shown() {
        let of_rust = [rmp_serde::to_vec(&[20.5]).unwrap(), vec![0x81, 7, 0x90]].concat();
        let of_python = [&[0x91, 0xc7, 5, 1][..], b"20.50"].concat();
        assert_eq!(
            [to_json(&of_rust), to_json(&of_python)],
            [Some(json!([20.5])), Some(json!([20.5]))]
        );
    }

    #[test]
    fn other_bytes_are_not_taken_for_it() {
        let keys_within_keys = [[0x81; 90], [0xc0; 90]].concat();
        let keys_within_keys = [&keys_within_keys[..], &[0xc0]].concat();
        let claims_billions = [0xdd, 0xff, 0xff, 0xff, 0xff];
        for bytes in [&b"{\"a\":1}"[..], b"", &[0x91; 5000], &claims_billions, &keys_within_keys] {
            assert_eq!(to_json(bytes), None);
        }
    }
}
