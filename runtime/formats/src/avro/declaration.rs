//! Reading an Avro schema. Libraries drop the attributes of a primitive type, where Kafka Connect
//! says that a `long` is a time.

use std::collections::BTreeMap;

use brooklet_record::text::{quote, suggest};
use serde_json::Value;

use crate::temporal::{Temporal, Unit};
use crate::types::{Absent, Field, Kind, Logical, Record, TypeId, Types};

const PRIMITIVES: [&str; 8] =
    ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];

#[derive(Default)]
struct Reader {
    types: Types,
    named: BTreeMap<String, TypeId>,
}

pub(crate) fn types_of<'a>(documents: impl Iterator<Item = &'a str>) -> Result<Types, String> {
    let mut reader = Reader::default();
    for text in documents {
        let schema = serde_json::from_str(text).map_err(|error| {
            format!("not JSON: {error}; an Avro schema is JSON, without comments")
        })?;
        reader.types.root = reader.schema(&schema, "")?;
    }
    Ok(reader.types)
}

/// What other readers refuse, or take otherwise than it was meant. A schema that records were
/// written with is read all the same.
pub(crate) fn check_for_writing(schema: &Value) -> Result<(), String> {
    let is_name = |name: &str| {
        name.starts_with(|it: char| !it.is_ascii_digit())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
    };
    if let Some(name) = schema["name"].as_str().filter(|it| !it.split('.').all(is_name)) {
        let name = quote(name.as_bytes());
        return Err(format!("{name} is no name in Avro, which allows letters, digits and \"_\""));
    }
    if schema["logicalType"] == "decimal" {
        let precision = required(schema, "precision", |it| it.as_u64().filter(|it| *it > 0))?;
        if !schema["scale"].is_null() {
            required(schema, "scale", |it| it.as_u64().filter(|scale| *scale <= precision))?;
        }
    }
    let own = &schema["type"];
    let takes_null = own == "null" || own.as_array().is_some_and(|it| it.contains(&"null".into()));
    if schema.get("default").is_some_and(Value::is_null) && !takes_null && own["type"] != "null" {
        let name = &schema["name"];
        return Err(format!("field {name} has the default null, and a type without \"null\""));
    }
    let mut inner = (["type", "items", "values", "fields"].iter().filter_map(|it| schema.get(it)))
        .chain(schema.as_array().into_iter().flatten());
    inner.try_for_each(check_for_writing)
}

fn qualified(name: &str, namespace: &str) -> String {
    match name.contains('.') || namespace.is_empty() {
        true => name.trim_start_matches('.').into(),
        false => format!("{namespace}.{name}"),
    }
}

fn required<'a, T>(
    schema: &'a Value,
    attribute: &str,
    read: impl FnOnce(&'a Value) -> Option<T>,
) -> Result<T, String> {
    schema.get(attribute).and_then(read).ok_or_else(|| {
        format!("{} lacks a proper {attribute:?}", quote(schema.to_string().as_bytes()))
    })
}

fn logical_of(schema: &Value) -> Option<Logical> {
    let name = schema["logicalType"].as_str().unwrap_or_default();
    let unit = match name.rsplit('-').next() {
        Some("micros") => Unit::Micros,
        Some("nanos") => Unit::Nanos,
        _ => Unit::Millis,
    };
    Some(match name {
        "decimal" => Logical::Decimal {
            scale: schema["scale"].as_i64().unwrap_or(0).try_into().ok()?,
            precision: schema["precision"].as_u64().and_then(|it| it.try_into().ok()),
        },
        "big-decimal" => Logical::VariableDecimal,
        "uuid" => Logical::Uuid,
        "duration" => Logical::Duration,
        "date" => Logical::Temporal(Temporal::Date),
        "time-millis" | "time-micros" => Logical::Temporal(Temporal::Time(unit)),
        "timestamp-millis" | "timestamp-micros" | "timestamp-nanos" => {
            Logical::Temporal(Temporal::Timestamp { unit, is_local: false })
        }
        "local-timestamp-millis" | "local-timestamp-micros" | "local-timestamp-nanos" => {
            Logical::Temporal(Temporal::Timestamp { unit, is_local: true })
        }
        _ => Logical::of_connect(schema["connect.name"].as_str()?, &schema["connect.parameters"])?,
    })
}

impl Reader {
    fn schema(&mut self, schema: &Value, namespace: &str) -> Result<TypeId, String> {
        let name = match schema {
            Value::String(name) => name,
            Value::Array(branches) => return self.union(branches, namespace),
            _ => match required(schema, "type", Some)? {
                Value::String(name) => name,
                inner => return self.schema(inner, namespace),
            },
        };
        let kind = match name.as_str() {
            "null" => Kind::Null,
            "boolean" => Kind::Boolean,
            "int" => Kind::signed(32),
            "long" => Kind::signed(64),
            "float" => Kind::Float,
            "double" => Kind::Double,
            "bytes" => Kind::Bytes,
            "string" => Kind::Text,
            "array" => Kind::Array(self.schema(required(schema, "items", Some)?, namespace)?),
            "map" => {
                let values = self.schema(required(schema, "values", Some)?, namespace)?;
                Kind::Map { keys: self.types.add(Kind::Text), values }
            }
            "record" | "error" | "enum" | "fixed" => return self.named(name, schema, namespace),
            _ => return self.reference(name, namespace),
        };
        let id = self.types.add(kind);
        self.types.annotate(id, logical_of(schema));
        Ok(id)
    }

    fn reference(&self, name: &str, namespace: &str) -> Result<TypeId, String> {
        let found = self.named.get(&qualified(name, namespace)).or(self.named.get(name));
        found.copied().ok_or_else(|| {
            let hint =
                suggest(name, PRIMITIVES.into_iter().chain(self.named.keys().map(|it| &**it)));
            format!("there is no type {}{hint}", quote(name.as_bytes()))
        })
    }

    fn union(&mut self, schemas: &[Value], namespace: &str) -> Result<TypeId, String> {
        let (mut branches, mut names) = (Vec::new(), std::collections::BTreeSet::new());
        for schema in schemas {
            let branch = self.schema(schema, namespace)?;
            let name = super::wire::branch_name(&self.types, branch);
            if name == "Union" || !names.insert(name) {
                return Err("a union cannot hold a union, or two branches of one type".into());
            }
            branches.push(branch);
        }
        Ok(self.types.add(Kind::Union(branches)))
    }

    fn named(&mut self, kind: &str, schema: &Value, namespace: &str) -> Result<TypeId, String> {
        let namespace = schema["namespace"].as_str().unwrap_or(namespace);
        let name = qualified(required(schema, "name", Value::as_str)?, namespace);
        // Until it is defined it must count as a named type in the unions that it has.
        let id = self.types.add(Kind::Fixed(0));
        self.named.insert(name.clone(), id);
        let kind = match kind {
            "fixed" => Kind::Fixed(required(schema, "size", |it| it.as_u64()?.try_into().ok())?),
            "enum" => {
                let names = |list: &Value| serde_json::from_value(list.clone()).ok();
                let symbols = required(schema, "symbols", names)?;
                Kind::Enum { name: name.clone(), symbols, takes_numbers: false }
            }
            _ => {
                let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
                let fields = required(schema, "fields", Value::as_array)?.iter();
                let fields = fields.map(|field| self.field(field, namespace));
                Kind::Record(Record::new(&name, fields.collect::<Result<_, _>>()?)?)
            }
        };
        self.types.define(id, kind);
        self.types.annotate(id, logical_of(schema).or(Logical::of_connect(&name, &Value::Null)));
        Ok(id)
    }

    fn field(&mut self, field: &Value, namespace: &str) -> Result<Field, String> {
        let name = required(field, "name", Value::as_str)?;
        let of = required(field, "type", Some).and_then(|of| self.schema(of, namespace));
        let of = of.map_err(|problem| format!("field {}: {problem}", quote(name.as_bytes())))?;
        let default = field.get("default").map(|it| Absent::AvroDefault(it.to_string()));
        Ok(Field::new(name, of, default.unwrap_or(Absent::Null)))
    }
}
