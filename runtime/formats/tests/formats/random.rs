//! Random schemas, each with a way to make values of it as the JSON that a reader should give.

use brooklet_formats::Format;
use fastrand::Rng;
use serde_json::json;

pub(crate) const FORMATS: [Format; 4] =
    [Format::Avro, Format::Protobuf, Format::JsonSchema, Format::ConnectJson];

#[derive(Clone, Debug)]
pub(crate) enum Shape {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Text,
    Bytes,
    Decimal(usize),
    Date,
    Timestamp,
    Enum,
    Nullable(Box<Shape>),
    Array(Box<Shape>),
    Map(Box<Shape>),
    Record(Vec<Shape>),
}

impl Shape {
    pub(crate) fn record(rng: &mut Rng, depth: u32) -> Shape {
        Shape::Record((0..rng.usize(..6)).map(|_| Shape::field(rng, depth)).collect())
    }

    fn field(rng: &mut Rng, depth: u32) -> Shape {
        let single = match rng.u8(..if depth < 3 { 14 } else { 11 }) {
            0 => Shape::Boolean,
            1 => Shape::Int,
            2 => Shape::Long,
            3 => Shape::Float,
            4 => Shape::Double,
            5 => Shape::Text,
            6 => Shape::Bytes,
            7 => Shape::Decimal(rng.usize(1..12)),
            8 => Shape::Date,
            9 => Shape::Timestamp,
            10 => Shape::Enum,
            _ => Shape::record(rng, depth + 1),
        };
        let wrappers: [fn(Box<Shape>) -> Shape; 4] =
            [Shape::Nullable, Shape::Array, Shape::Map, |it| *it];
        wrappers[rng.usize(..6).min(3)](single.into())
    }

    pub(crate) fn value(&self, rng: &mut Rng) -> String {
        let digits = |rng: &mut Rng, count| String::from_iter((0..count).map(|_| rng.digit(10)));
        let date = |rng: &mut Rng| {
            format!("{:04}-{:02}-{:02}", rng.u16(1..10_000), rng.u8(1..13), rng.u8(1..29))
        };
        let list = |parts: &mut dyn Iterator<Item = String>| Vec::from_iter(parts).join(",");
        match self {
            Shape::Boolean => rng.bool().to_string(),
            Shape::Int => (rng.i32(..) >> rng.u8(..32)).to_string(),
            Shape::Long => (rng.i64(..) >> rng.u8(..64)).to_string(),
            Shape::Float => {
                serde_json::to_string(&((rng.f32() - 0.5) * 1e20_f32.powf(rng.f32()))).unwrap()
            }
            Shape::Double => {
                json!((rng.f64() - 0.5) * 1e300_f64.powf(2.0 * rng.f64() - 1.0)).to_string()
            }
            Shape::Text => {
                let letters =
                    (0..rng.usize(..8)).map(|_| rng.choice(['a', '"', '\\', '\n', 'é', '𝄞', '\0']));
                json!(String::from_iter(letters.flatten())).to_string()
            }
            Shape::Bytes => json!(digits(rng, 4).repeat(rng.usize(..3))).to_string(),
            Shape::Decimal(scale) => {
                let (sign, length) = (if rng.bool() { "-" } else { "" }, rng.usize(..40));
                format!("{sign}{}{}.{}", rng.u8(1..10), digits(rng, length), digits(rng, *scale))
            }
            Shape::Date => json!(date(rng)).to_string(),
            Shape::Timestamp => {
                format!(r#""{}T{:02}:59:07.{}1Z""#, date(rng), rng.u8(..24), digits(rng, 5))
            }
            Shape::Enum => json!(rng.choice(["A", "B"])).to_string(),
            Shape::Nullable(_) if rng.bool() => "null".into(),
            Shape::Nullable(shape) => shape.value(rng),
            Shape::Array(shape) => {
                format!("[{}]", list(&mut (0..rng.u8(..4)).map(|_| shape.value(rng))))
            }
            Shape::Map(shape) => {
                format!(
                    "{{{}}}",
                    list(
                        &mut (0..rng.u8(..4))
                            .map(|key| format!(r#""k{key}":{}"#, shape.value(rng)))
                    )
                )
            }
            Shape::Record(fields) => {
                let mut members = fields
                    .iter()
                    .enumerate()
                    .map(|(at, it)| format!(r#""f{at}":{}"#, it.value(rng)));
                format!("{{{}}}", list(&mut members))
            }
        }
    }

    pub(crate) fn schema(&self, format: Format) -> String {
        match format {
            Format::Protobuf => {
                let imports =
                    ["google/protobuf/timestamp", "google/type/date", "confluent/type/decimal"];
                let imports = imports.map(|file| format!("import '{file}.proto';")).concat();
                format!(
                    "syntax = 'proto3'; {imports} enum E {{ A = 0; B = 1; }} {}",
                    self.proto("M").1
                )
            }
            Format::JsonSchema => self.json_schema().to_string(),
            _ => self.avro("r").to_string(),
        }
    }

    fn avro(&self, name: &str) -> serde_json::Value {
        match self {
            Shape::Boolean
            | Shape::Int
            | Shape::Long
            | Shape::Float
            | Shape::Double
            | Shape::Bytes => {
                json!(format!("{self:?}").to_lowercase())
            }
            Shape::Text => json!("string"),
            Shape::Decimal(scale) => {
                json!({ "type": "bytes", "logicalType": "decimal", "precision": 60, "scale": scale })
            }
            Shape::Date => json!({ "type": "int", "logicalType": "date" }),
            Shape::Timestamp => json!({ "type": "long", "logicalType": "timestamp-micros" }),
            Shape::Enum => json!({ "type": "enum", "name": name, "symbols": ["A", "B"] }),
            Shape::Nullable(shape) if name.ends_with('0') => json!([shape.avro(name), "null"]),
            Shape::Nullable(shape) => json!(["null", shape.avro(name)]),
            Shape::Array(shape) => json!({ "type": "array", "items": shape.avro(name) }),
            Shape::Map(shape) => json!({ "type": "map", "values": shape.avro(name) }),
            Shape::Record(fields) => {
                let field = |(at, it): (usize, &Shape)| json!({ "name": format!("f{at}"), "type": it.avro(&format!("{name}{at}")) });
                json!({ "type": "record", "name": name, "fields": Vec::from_iter(fields.iter().enumerate().map(field)) })
            }
        }
    }

    /// Its type, and the message that must be declared for that.
    fn proto(&self, name: &str) -> (String, String) {
        let wrapped = |shape: &Shape, before, after| {
            let (inner, declaration) = shape.proto(name);
            (format!("{before}{inner}{after}"), declaration)
        };
        let simple = match self {
            Shape::Boolean => "bool",
            Shape::Int => "sint32",
            Shape::Long => "int64",
            Shape::Float => "float",
            Shape::Double => "double",
            Shape::Text => "string",
            Shape::Bytes => "bytes",
            Shape::Decimal(_) => "confluent.type.Decimal",
            Shape::Date => "google.type.Date",
            Shape::Timestamp => "google.protobuf.Timestamp",
            Shape::Enum => "E",
            Shape::Nullable(shape) => return wrapped(shape, "optional ", ""),
            Shape::Array(shape) => return wrapped(shape, "repeated ", ""),
            Shape::Map(shape) => return wrapped(shape, "map<string, ", ">"),
            Shape::Record(fields) => {
                let fields = fields.iter().enumerate().map(|(at, field)| {
                    let (kind, declaration) = field.proto(&format!("{name}{at}"));
                    format!("{declaration} {kind} f{at} = {};", at + 1)
                });
                return (
                    name.into(),
                    format!("message {name} {{ {} }}", String::from_iter(fields)),
                );
            }
        };
        (simple.into(), String::new())
    }

    fn json_schema(&self) -> serde_json::Value {
        match self {
            Shape::Boolean => json!({ "type": "boolean" }),
            Shape::Int | Shape::Long => json!({ "type": "integer" }),
            Shape::Float | Shape::Double | Shape::Decimal(_) => json!({ "type": "number" }),
            Shape::Text | Shape::Bytes | Shape::Date | Shape::Timestamp => {
                json!({ "type": "string" })
            }
            Shape::Enum => json!({ "enum": ["A", "B"] }),
            Shape::Nullable(shape) => json!({ "oneOf": [{ "type": "null" }, shape.json_schema()] }),
            Shape::Array(shape) => json!({ "type": "array", "items": shape.json_schema() }),
            Shape::Map(shape) => {
                json!({ "type": "object", "additionalProperties": shape.json_schema() })
            }
            Shape::Record(fields) => {
                let properties =
                    fields.iter().enumerate().map(|(at, it)| (format!("f{at}"), it.json_schema()));
                json!({ "type": "object", "properties": serde_json::Map::from_iter(properties) })
            }
        }
    }
}
