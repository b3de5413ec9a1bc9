//! Kafka Connect's schemas, to and from our types.

use brooklet_record::text::{quote, suggest};
use serde_json::{Value, json};

use crate::output::deeper;
use crate::types::{Absent, Field, Kind, Logical, Record, Type, TypeId, Types};

const TYPES: &str = "boolean int8 int16 int32 int64 float double bytes string array map struct";

pub(super) fn types_of(schema: &Value) -> Result<Types, String> {
    let mut types = Types::default();
    types.root = add(schema, &mut types)?;
    Ok(types)
}

fn add(schema: &Value, types: &mut Types) -> Result<TypeId, String> {
    let name = schema["name"].as_str().unwrap_or_default();
    let kind = match schema["type"].as_str().unwrap_or_default() {
        "boolean" => Kind::Boolean,
        "int8" => Kind::signed(8),
        "int16" => Kind::signed(16),
        "int32" => Kind::signed(32),
        "int64" => Kind::signed(64),
        "float" => Kind::Float,
        "double" => Kind::Double,
        "bytes" => Kind::Bytes,
        "string" => Kind::Text,
        "array" => Kind::Array(add(&schema["items"], types)?),
        "map" => {
            Kind::Map { keys: add(&schema["keys"], types)?, values: add(&schema["values"], types)? }
        }
        "struct" => {
            let fields = schema["fields"].as_array().ok_or("a struct lacks its \"fields\"")?;
            let fields = fields.iter().map(|field| {
                let name = field["field"].as_str().ok_or("a field lacks its name, \"field\"")?;
                let default = field.get("default").map(|it| Absent::ConnectDefault(it.to_string()));
                Ok(Field::new(name, add(field, types)?, default.unwrap_or(Absent::Null)))
            });
            Kind::Record(Record::new(name, fields.collect::<Result<_, String>>()?)?)
        }
        other => {
            let hint = suggest(other, TYPES.split(' '));
            return Err(format!("there is no type {}{hint}", quote(other.as_bytes())));
        }
    };
    let id = types.add(kind);
    types.annotate(id, Logical::of_connect(name, &schema["parameters"]));
    Ok(if schema["optional"] == true { types.nullable(id) } else { id })
}

pub(super) fn schema_of(types: &Types) -> Result<Value, String> {
    // A named type is written out wherever it is used.
    let mut room = 1 << 15;
    describe(types, types.root, 0, &mut room)
}

fn describe(types: &Types, outer: TypeId, depth: usize, room: &mut usize) -> Result<Value, String> {
    let lacks = |what: &str| format!("Kafka Connect has no {what}");
    let depth = deeper(depth).map_err(|_| lacks("recursive types"))?;
    *room = room.checked_sub(1).ok_or("it has too many fields to go with each record")?;
    let id = types.without_null(outer);
    let Type { kind, logical } = &types[id];
    let mut inner = |id: &TypeId| describe(types, *id, depth, room);
    let mut schema = match kind {
        Kind::Boolean => json!({ "type": "boolean" }),
        Kind::Integer { bits, .. } => json!({ "type": format!("int{bits}") }),
        Kind::Float => json!({ "type": "float" }),
        Kind::Double => json!({ "type": "double" }),
        Kind::Text | Kind::Enum { .. } => json!({ "type": "string" }),
        Kind::Bytes if *logical == Some(Logical::VariableDecimal) => {
            return Err(lacks("big-decimal"));
        }
        Kind::Bytes | Kind::Fixed(_) => json!({ "type": "bytes" }),
        Kind::Array(items) => json!({ "type": "array", "items": inner(items)? }),
        Kind::Map { keys, values } => {
            json!({ "type": "map", "keys": inner(keys)?, "values": inner(values)? })
        }
        Kind::Record(record) => {
            let fields = record.fields.iter().map(|field| {
                let mut schema = inner(&field.of)?;
                schema["field"] = json!(field.name);
                Ok(schema)
            });
            let fields = fields.collect::<Result<Vec<_>, String>>()?;
            json!({ "type": "struct", "name": record.name, "fields": fields })
        }
        Kind::Null | Kind::Union(_) | Kind::Any => return Err(lacks("unions, but for null")),
    };
    schema["optional"] = json!(id != outer);
    if let Some(name) = logical.and_then(Logical::connect_name) {
        (schema["name"], schema["version"]) = (json!(name), json!(1));
    }
    if let Some(Logical::Decimal { scale, precision }) = logical {
        schema["parameters"] = json!({ "scale": scale.to_string() });
        if let Some(precision) = precision {
            schema["parameters"]["connect.decimal.precision"] = json!(precision.to_string());
        }
    }
    Ok(schema)
}
