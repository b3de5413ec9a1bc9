//! Writing JSON, within the limits on what a payload may grow to.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use brooklet_record::limits::{FORMAT_NESTING, RECORD_BYTES};
use brooklet_record::one_line_json;
use serde::Serialize;

use crate::decimal;
use crate::fault::Fault;
use crate::types::Logical;

pub(crate) trait Output {
    fn json(&mut self, value: &(impl Serialize + ?Sized));
    fn float(&mut self, number: impl Serialize + Into<f64> + Copy);
    fn integer(&mut self, number: i64, logical: Option<Logical>);
    fn text(&mut self, text: &str, logical: Option<Logical>);
    fn binary(&mut self, bytes: &[u8], logical: Option<Logical>) -> Result<(), Fault>;
    /// Ends a member or an element. A few bytes can stand for any number of those.
    fn next(&mut self) -> Result<(), Fault>;
    fn close(&mut self, bracket: u8);
}

impl Output for Vec<u8> {
    #[inline]
    fn json(&mut self, value: &(impl Serialize + ?Sized)) {
        serde_json::to_writer(self, value).expect("plain data goes into memory");
    }

    /// JSON has no number for these three, so they are spelled as Protobuf and Jackson do.
    #[inline]
    fn float(&mut self, number: impl Serialize + Into<f64> + Copy) {
        match number.into() {
            wide if wide.is_finite() => self.json(&number),
            f64::INFINITY => self.json("Infinity"),
            f64::NEG_INFINITY => self.json("-Infinity"),
            _ => self.json("NaN"),
        }
    }

    #[inline]
    fn integer(&mut self, number: i64, logical: Option<Logical>) {
        match logical {
            Some(Logical::Temporal(temporal)) => temporal.write(number.into(), self),
            _ => self.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        }
    }

    #[inline]
    fn text(&mut self, text: &str, logical: Option<Logical>) {
        match logical.and_then(|_| one_line_json(text)) {
            Some(document) => self.extend_from_slice(document.get().as_bytes()),
            None if logical.is_some() && text == "null" => self.extend_from_slice(b"null"),
            None => self.json(text),
        }
    }

    fn binary(&mut self, bytes: &[u8], logical: Option<Logical>) -> Result<(), Fault> {
        match (logical, bytes.as_chunks().0, bytes.try_into()) {
            (Some(Logical::Decimal { scale, .. }), ..) => decimal::write(bytes, scale, self)?,
            (Some(Logical::Uuid), _, Ok(id)) => self.json(&uuid::Uuid::from_bytes(id).to_string()),
            (Some(Logical::Duration), &[months, days, millis], _) => {
                let [months, days, millis] = [months, days, millis].map(u32::from_le_bytes);
                self.json(
                    &serde_json::json!({ "months": months, "days": days, "milliseconds": millis }),
                );
            }
            _ => self.json(&BASE64.encode(bytes)),
        }
        Ok(())
    }

    #[inline]
    fn next(&mut self) -> Result<(), Fault> {
        self.push(b',');
        check_size(self)
    }

    #[inline]
    fn close(&mut self, bracket: u8) {
        self.pop_if(|last| *last == b',');
        self.push(bracket);
    }
}

#[inline]
pub(crate) fn check_size(json: &[u8]) -> Result<(), Fault> {
    if json.len() <= RECORD_BYTES.get() {
        return Ok(());
    }
    let flag = RECORD_BYTES.flag();
    Err(format!("takes the record's JSON past the limit of {RECORD_BYTES}; see {flag}").into())
}

/// The depth of what a container at `depth` holds.
#[inline]
pub(crate) fn deeper(depth: usize) -> Result<usize, Fault> {
    if depth < FORMAT_NESTING.get() {
        return Ok(depth + 1);
    }
    let flag = FORMAT_NESTING.flag();
    Err(format!("nests deeper than the limit of {FORMAT_NESTING} levels; see {flag}").into())
}
