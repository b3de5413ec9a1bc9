//! Single records as JSON: the `records` format of files, the command line and the REST API.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::batch::{Row, WindowStamp, headers};
use crate::time::Time;

/// One record that owns its bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    /// Packed as [`headers`] describes.
    pub headers: Vec<u8>,
    pub time: Time,
    pub window: Option<WindowStamp>,
}

/// A line of the `records` format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordLine {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sink: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<i64>,
    #[serde(default)]
    pub key: Value,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub time: Value,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub value: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub headers: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<WindowStamp>,
}

/// Tells `"value": null`, a delete, from a line that forgot its payload.
fn present<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Box::deserialize(input).map(Some)
}

impl Record {
    pub fn from_row(row: &Row<'_>) -> Record {
        Record {
            key: row.key.map(<[u8]>::to_vec),
            value: row.value.map(<[u8]>::to_vec),
            headers: row.headers.to_vec(),
            time: row.stamp.time,
            window: row.stamp.window,
        }
    }

    pub fn row(&self) -> Row<'_> {
        let mut row = Row {
            key: self.key.as_deref(),
            value: self.value.as_deref(),
            headers: &self.headers,
            ..Row::default()
        };
        (row.stamp.time, row.stamp.window) = (self.time, self.window);
        row
    }

    /// Reads one line of the `records` format.
    pub fn parse(line: &[u8]) -> Result<Record, String> {
        let line: RecordLine = serde_json::from_slice(line).map_err(|error| error.to_string())?;
        let value = match (line.value, line.text, line.base64) {
            (Some(json), None, None) => (json.get() != "null").then(|| json.get().into()),
            (None, Some(text), None) => Some(text.into_bytes()),
            (None, None, Some(encoded)) => Some(decode_base64(&encoded)?),
            _ => {
                return Err(
                    "a record needs exactly one of \"value\", \"text\" and \"base64\"".into()
                );
            }
        };
        let time = match &line.time {
            Value::Null => Time::NONE,
            time => crate::fields::TimeReader::MILLIS.read(&bytes_of(time)?.unwrap_or_default())?,
        };
        let mut packed = Vec::new();
        for (name, value) in &line.headers {
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                headers::push(&mut packed, name.as_bytes(), bytes_of(value)?.as_deref());
            }
        }
        Ok(Record { key: bytes_of(&line.key)?, value, headers: packed, time, window: line.window })
    }
}

impl RecordLine {
    /// The key for a person to read. It may hold any character.
    pub fn key_text(&self) -> String {
        self.key.as_str().map_or_else(|| self.key.to_string(), Into::into)
    }

    /// The payload for a person to read. It may hold any character.
    pub fn payload_text(&self) -> String {
        match (&self.value, &self.text, &self.base64) {
            (Some(json), _, _) => json.get().into(),
            (_, Some(text), _) => text.clone(),
            (_, _, Some(encoded)) => json!({ "base64": encoded }).to_string(),
            _ => "null".into(),
        }
    }
}

impl From<Row<'_>> for RecordLine {
    fn from(row: Row<'_>) -> RecordLine {
        let mut line = RecordLine {
            key: json_of(row.key),
            time: row.stamp.time.finite().into(),
            window: row.stamp.window,
            ..RecordLine::default()
        };
        match row.value.map(|bytes| (bytes, str::from_utf8(bytes))) {
            None => line.value = Some(RawValue::NULL.to_owned()),
            Some((bytes, Err(_))) => line.base64 = Some(BASE64.encode(bytes)),
            Some((_, Ok(text))) => match one_line_json(text) {
                Some(json) => line.value = Some(json),
                None => line.text = Some(text.into()),
            },
        }
        for (name, value) in headers::iter(row.headers) {
            // Kafka allows a name twice; its values become a list.
            match line.headers.entry(String::from_utf8_lossy(name)) {
                serde_json::map::Entry::Vacant(entry) => drop(entry.insert(json_of(value))),
                serde_json::map::Entry::Occupied(mut entry) => match entry.get_mut() {
                    Value::Array(values) => values.push(json_of(value)),
                    first => *first = json!([first.take(), json_of(value)]),
                },
            }
        }
        line
    }
}

/// `text` as JSON that fits on a line. The payload `null` is left as text: as JSON it is a delete.
pub fn one_line_json(text: &str) -> Option<Box<RawValue>> {
    let json: &RawValue = serde_json::from_str(text).ok()?;
    // JSON has line breaks only between its tokens.
    RawValue::from_string(json.get().replace(['\n', '\r'], " "))
        .ok()
        .filter(|json| json.get() != "null")
}

/// A key or a header's value: text, null, or `{"base64": …}` where it is not UTF-8.
fn json_of(bytes: Option<&[u8]>) -> Value {
    match bytes.map(|bytes| (bytes, str::from_utf8(bytes))) {
        None => Value::Null,
        Some((_, Ok(text))) => text.into(),
        Some((bytes, Err(_))) => json!({ "base64": BASE64.encode(bytes) }),
    }
}

fn bytes_of(json: &Value) -> Result<Option<Vec<u8>>, String> {
    match (json, json.get("base64")) {
        (Value::Null, _) => Ok(None),
        (Value::String(text), _) => Ok(Some(text.as_bytes().to_vec())),
        (Value::Object(only), Some(Value::String(encoded))) if only.len() == 1 => {
            decode_base64(encoded).map(Some)
        }
        (other, _) => Ok(Some(other.to_string().into_bytes())),
    }
}

fn decode_base64(encoded: &str) -> Result<Vec<u8>, String> {
    BASE64.decode(encoded).map_err(|error| format!("\"base64\" is invalid: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_survive_a_round_trip() {
        for line in [
            r#"{"key":"a","time":1000,"value":{"n":1.0},"headers":{"h":["1",null],"e":""}}"#,
            r#"{"key":null,"value":null}"#,
            r#"{"key":"","text":""}"#,
            r#"{"key":"","text":"null"}"#,
            r#"{"key":{"base64":"/w=="},"base64":"/w==","window":{"start":0,"end":5,"final":true}}"#,
        ] {
            let record = Record::parse(line.as_bytes()).unwrap();
            assert_eq!(serde_json::to_string(&RecordLine::from(record.row())).unwrap(), line);
        }
    }

    #[test]
    fn a_line_without_a_payload_is_not_taken_for_a_delete() {
        assert!(Record::parse(br#"{"key":"a"}"#).unwrap_err().contains("exactly one"));
    }
}
