//! What a schema says, whatever language it is written in.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::temporal::{Temporal, Unit};

/// An index into [`Types`]. Types refer to each other by it, and so can be recursive.
pub(crate) type TypeId = usize;

/// How deeply one declaration may lead to the next.
pub(crate) const DECLARATION_DEPTH: usize = 200;

#[derive(Debug, Default)]
pub(crate) struct Types {
    nodes: Vec<Type>,
    pub(crate) root: TypeId,
}

#[derive(Debug)]
pub(crate) struct Type {
    pub(crate) kind: Kind,
    pub(crate) logical: Option<Logical>,
}

#[derive(Debug)]
pub(crate) enum Kind {
    Null,
    Boolean,
    Integer { bits: u32, is_signed: bool },
    Float,
    Double,
    Text,
    Bytes,
    Fixed(usize),
    Enum { name: String, symbols: Vec<String>, takes_numbers: bool },
    Array(TypeId),
    Map { keys: TypeId, values: TypeId },
    Union(Vec<TypeId>),
    Record(Record),
    Any,
}

/// What a value stands for, where that is more than its kind says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Logical {
    Temporal(Temporal),
    Decimal {
        scale: i32,
        precision: Option<usize>,
    },
    /// Each value has its own scale.
    VariableDecimal,
    Uuid,
    /// Avro's months, days and milliseconds.
    Duration,
    /// A document inside a string.
    Json,
}

#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) name: String,
    pub(crate) fields: Vec<Field>,
    positions: BTreeMap<Vec<u8>, usize>,
}

#[derive(Debug)]
pub(crate) struct Field {
    pub(crate) name: String,
    /// `"name":`
    pub(crate) label: String,
    pub(crate) of: TypeId,
    pub(crate) absent: Absent,
}

/// What a field is when a value lacks it.
#[derive(Debug)]
pub(crate) enum Absent {
    /// Null, if its type takes that.
    Null,
    /// It is left out, and readers know its default.
    Unset,
    /// In Avro's JSON, where a string's characters are bytes.
    AvroDefault(String),
    /// In Kafka Connect's.
    ConnectDefault(String),
}

impl Kind {
    pub(crate) const fn signed(bits: u32) -> Kind {
        Kind::Integer { bits, is_signed: true }
    }
}

impl Types {
    pub(crate) fn add(&mut self, kind: Kind) -> TypeId {
        self.nodes.push(Type { kind, logical: None });
        self.nodes.len() - 1
    }

    /// Fills in a type that was added early, so that its parts could name it.
    pub(crate) fn define(&mut self, id: TypeId, kind: Kind) {
        self.nodes[id].kind = kind;
    }

    pub(crate) fn nullable(&mut self, id: TypeId) -> TypeId {
        if self.takes_null(id) {
            return id;
        }
        let null = self.add(Kind::Null);
        self.add(Kind::Union(vec![null, id]))
    }

    /// A meaning that does not suit the kind is ignored, as Avro's specification asks.
    pub(crate) fn annotate(&mut self, id: TypeId, logical: Option<Logical>) {
        let suits = |logical: &Logical| match (logical, &self[id].kind) {
            (Logical::Temporal(_), Kind::Integer { .. })
            | (Logical::Decimal { .. }, Kind::Bytes | Kind::Fixed(_))
            | (Logical::VariableDecimal, Kind::Bytes)
            | (Logical::Uuid, Kind::Fixed(16))
            | (Logical::Duration, Kind::Fixed(12))
            | (Logical::Json, Kind::Text) => true,
            (Logical::VariableDecimal, Kind::Record(record)) => {
                record.fields.iter().map(|field| &field.name).eq(["scale", "value"])
            }
            _ => false,
        };
        self.nodes[id].logical = logical.filter(suits).or(self[id].logical);
    }

    pub(crate) fn all(&self) -> &[Type] {
        &self.nodes
    }

    pub(crate) fn takes_null(&self, id: TypeId) -> bool {
        match &self[id].kind {
            Kind::Union(branches) => branches.iter().any(|it| matches!(self[*it].kind, Kind::Null)),
            kind => matches!(kind, Kind::Null | Kind::Any),
        }
    }

    /// The other branch of a union of null and one type. Any other type is itself.
    #[inline]
    pub(crate) fn without_null(&self, id: TypeId) -> TypeId {
        let is_null = |id: &TypeId| matches!(self[*id].kind, Kind::Null);
        match &self[id].kind {
            Kind::Union(branches) => match &branches[..] {
                [null, other] | [other, null] if is_null(null) => *other,
                _ => id,
            },
            _ => id,
        }
    }
}

impl std::ops::Index<TypeId> for Types {
    type Output = Type;

    #[inline]
    fn index(&self, id: TypeId) -> &Type {
        &self.nodes[id]
    }
}

impl Record {
    pub(crate) fn new(name: &str, fields: Vec<Field>) -> Result<Record, String> {
        let mut positions = BTreeMap::new();
        for (position, field) in fields.iter().enumerate() {
            if positions.insert(field.name.clone().into_bytes(), position).is_some() {
                return Err(format!("{name:?} has two fields called {:?}", field.name));
            }
        }
        Ok(Record { name: name.into(), fields, positions })
    }

    pub(crate) fn position(&self, name: &[u8]) -> Option<usize> {
        self.positions.get(name).copied()
    }
}

impl Field {
    pub(crate) fn new(name: &str, of: TypeId, absent: Absent) -> Field {
        Field { name: name.into(), label: format!("{}:", Value::from(name)), of, absent }
    }
}

const fn instant(unit: Unit) -> Logical {
    Logical::Temporal(Temporal::Timestamp { unit, is_local: false })
}

const CONNECT_DECIMAL: &str = "org.apache.kafka.connect.data.Decimal";

/// The names that Kafka Connect and Debezium give their types. Of two for one type, the first is
/// the one that more sinks know.
const CONNECT_NAMES: [(&str, Logical); 12] = [
    ("org.apache.kafka.connect.data.Date", Logical::Temporal(Temporal::Date)),
    ("org.apache.kafka.connect.data.Time", Logical::Temporal(Temporal::Time(Unit::Millis))),
    ("org.apache.kafka.connect.data.Timestamp", instant(Unit::Millis)),
    ("io.debezium.time.Date", Logical::Temporal(Temporal::Date)),
    ("io.debezium.time.Time", Logical::Temporal(Temporal::Time(Unit::Millis))),
    ("io.debezium.time.MicroTime", Logical::Temporal(Temporal::Time(Unit::Micros))),
    ("io.debezium.time.NanoTime", Logical::Temporal(Temporal::Time(Unit::Nanos))),
    ("io.debezium.time.Timestamp", instant(Unit::Millis)),
    ("io.debezium.time.MicroTimestamp", instant(Unit::Micros)),
    ("io.debezium.time.NanoTimestamp", instant(Unit::Nanos)),
    ("io.debezium.data.VariableScaleDecimal", Logical::VariableDecimal),
    ("io.debezium.data.Json", Logical::Json),
];

impl Logical {
    /// By the name and the parameters of a schema of Kafka Connect's.
    pub(crate) fn of_connect(name: &str, parameters: &Value) -> Option<Logical> {
        let number = |name: &str| parameters[name].as_str()?.parse::<i32>().ok();
        if name == CONNECT_DECIMAL {
            let precision = number("connect.decimal.precision").and_then(|it| it.try_into().ok());
            return Some(Logical::Decimal { scale: number("scale")?, precision });
        }
        CONNECT_NAMES.iter().find(|(known, _)| *known == name).map(|(_, logical)| *logical)
    }

    pub(crate) fn connect_name(self) -> Option<&'static str> {
        let logical = match self {
            Logical::Decimal { .. } => return Some(CONNECT_DECIMAL),
            Logical::Temporal(Temporal::Timestamp { unit, .. }) => instant(unit),
            other => other,
        };
        CONNECT_NAMES.iter().find(|(_, known)| *known == logical).map(|(name, _)| *name)
    }
}
