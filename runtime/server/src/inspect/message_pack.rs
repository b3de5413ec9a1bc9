//! MessagePack, in which the SDKs store state, as JSON.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Number, Value, json};

const NESTING: usize = 100;

/// None unless `bytes` are one value. The Rust SDK may add a second: how its numbers were spelled.
pub(super) fn to_json(mut bytes: &[u8]) -> Option<Value> {
    let mut reader = rmp_serde::Deserializer::new(&mut bytes);
    reader.set_max_depth(NESTING);
    let Lenient(json) = Lenient::deserialize(&mut reader).ok()?;
    if !bytes.is_empty() {
        rmp_serde::from_read::<_, BTreeMap<u64, IgnoredAny>>(&mut bytes).ok()?;
    }
    bytes.is_empty().then_some(json)
}

/// Also takes what JSON lacks: keys that are not text, bytes, and infinities.
struct Lenient(Value);

impl<'de> Deserialize<'de> for Lenient {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Lenient, D::Error> {
        input.deserialize_any(AnyValue).map(Lenient)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Value, E> {
        Ok(Number::from_f64(value).map_or_else(|| value.to_string().into(), Value::Number))
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_bytes<E: Error>(self, value: &[u8]) -> Result<Value, E> {
        Ok(json!({ "base64": BASE64.encode(value) }))
    }

    /// An extension. The Python SDK keeps a number's spelling in one.
    fn visit_newtype_struct<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        let (_, data) = <(i8, Lenient)>::deserialize(input)?;
        let bytes = data.0["base64"].as_str().and_then(|text| BASE64.decode(text).ok());
        Ok(bytes.and_then(|it| serde_json::from_slice(&it).ok()).map_or(data.0, Value::Number))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(Lenient(item)) = items.next_element()? {
            list.push(item);
        }
        Ok(list.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some((Lenient(key), Lenient(value))) = entries.next_entry()? {
            let name = match key {
                Value::String(name) => name,
                // Each level of keys within keys would double the escapes in their text.
                key if has_escapes(&key) => return Err(A::Error::custom("a key is too intricate")),
                key => key.to_string(),
            };
            map.insert(name, value);
        }
        Ok(map.into())
    }
}

fn has_escapes(key: &Value) -> bool {
    key.to_string().contains(r#"\\\""#)
}

#[cfg(test)]
mod tests {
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
