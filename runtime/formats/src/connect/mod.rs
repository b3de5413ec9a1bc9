//! Kafka Connect's JSON, where each value comes as `{"schema": …, "payload": …}`.

mod declaration;
mod inference;
mod read;
mod write;

use std::collections::BTreeMap;

use brooklet_json::Json;
use serde_json::Value;

pub(crate) use self::read::to_plain;
use crate::datum::{self, parse};
use crate::fault::Fault;
use crate::types::Types;

/// The schema and the payload, if those are all that `text` has.
pub(crate) fn unwrapped(text: &[u8]) -> Option<(Json<'_>, Json<'_>)> {
    match Json::parse(text).ok()?.members().ok()?[..] {
        [(first, schema), (second, payload)] | [(second, payload), (first, schema)]
            if first.raw() == b"\"schema\"" && second.raw() == b"\"payload\"" =>
        {
            Some((schema, payload))
        }
        _ => None,
    }
}

/// The schemas that have come lately, by their text. Each record has its own, and they seldom differ.
#[derive(Default)]
pub(crate) struct Reader(BTreeMap<Vec<u8>, Types>);

impl Reader {
    const KEPT_BYTES: usize = 1 << 20;

    pub(crate) fn read(
        &mut self,
        (schema, payload): (Json<'_>, Json<'_>),
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let payload = parse(payload.raw())?;
        if schema.is_null() {
            out.extend_from_slice(payload.raw());
            return Ok(());
        }
        if !self.0.contains_key(schema.raw()) {
            let parsed = serde_json::from_slice(schema.raw()).map_err(|error| error.to_string());
            let types = parsed.and_then(|schema| declaration::types_of(&schema));
            let types = types.map_err(|problem| format!("has a wrong schema: {problem}"))?;
            if self.0.keys().map(Vec::len).sum::<usize>() > Reader::KEPT_BYTES {
                self.0.clear();
            }
            self.0.insert(schema.raw().into(), types);
        }
        let types = &self.0[schema.raw()];
        to_plain(types, types.root, payload, 0, out)
    }
}

#[derive(Debug)]
pub(crate) struct Schema {
    pub(crate) types: Types,
    /// As every record carries it.
    text: String,
}

impl Schema {
    /// `text` is a schema of Connect's, or else one of Avro's.
    pub(crate) fn new(text: &str) -> Result<Schema, String> {
        let schema: Value = serde_json::from_str(text).map_err(|it| format!("not JSON: {it}"))?;
        if schema["type"] == "struct" || schema.get("optional").is_some() {
            return Schema::of(&schema);
        }
        let types = crate::avro::types_of([text].into_iter())?;
        Ok(Schema { text: declaration::schema_of(&types)?.to_string(), types })
    }

    fn of(schema: &Value) -> Result<Schema, String> {
        Ok(Schema { types: declaration::types_of(schema)?, text: schema.to_string() })
    }

    /// The one that a value itself suggests.
    pub(crate) fn inferred(json: &[u8]) -> Result<Schema, Fault> {
        Ok(Schema::of(&inference::schema_of(&[parse(json)?], 0)?)?)
    }

    pub(crate) fn write(&self, json: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
        let datum = datum::fit(&self.types, json)?;
        out.extend_from_slice(format!(r#"{{"schema":{},"payload":"#, self.text).as_bytes());
        write::payload(&self.types, self.types.root, &datum, out)?;
        out.push(b'}');
        Ok(())
    }
}
