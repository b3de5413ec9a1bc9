//! Our types as the library is to see them.

use std::sync::LazyLock;

use serde_avro_fast::schema::{
    Array, Enum, Fixed, Map, Name, Record, RecordField, RegularType, SchemaKey, SchemaMut,
    SchemaNode, Union,
};

use crate::types::{Kind, TypeId, Types};

const MOST_TYPES: usize = 1 << 15;

/// Serde tells a union's branch by a name that lasts for ever, so named types go by their numbers.
static NUMBERED: LazyLock<String> =
    LazyLock::new(|| (0..MOST_TYPES).map(|id| format!("t{id:04x}")).collect());

/// What the library calls a type within a union.
pub(super) fn branch_name(types: &Types, id: TypeId) -> &'static str {
    match types[id].kind {
        Kind::Null | Kind::Any => "Null",
        Kind::Boolean => "Boolean",
        Kind::Integer { bits: 32, .. } => "Int",
        Kind::Integer { .. } => "Long",
        Kind::Float => "Float",
        Kind::Double => "Double",
        Kind::Text => "String",
        Kind::Bytes => "Bytes",
        Kind::Array(_) => "Array",
        Kind::Map { .. } => "Map",
        Kind::Union(_) => "Union",
        Kind::Fixed(_) | Kind::Enum { .. } | Kind::Record(_) => {
            &NUMBERED[5 * (id % MOST_TYPES)..][..5]
        }
    }
}

pub(super) fn schema_of(types: &Types) -> Result<serde_avro_fast::Schema, String> {
    if types.all().len() > MOST_TYPES {
        return Err(format!("it has more than {MOST_TYPES} types and fields"));
    }
    // The library's root is its first node.
    let swapped = |id| match id {
        0 => types.root,
        id if id == types.root => 0,
        id => id,
    };
    let key = |id: &TypeId| SchemaKey::from_idx(swapped(*id));
    let node = |id| {
        let name = || Name::from_fully_qualified_name(branch_name(types, id));
        SchemaNode::new(match &types[id].kind {
            Kind::Null | Kind::Any => RegularType::Null,
            Kind::Boolean => RegularType::Boolean,
            Kind::Integer { bits: 32, .. } => RegularType::Int,
            Kind::Integer { .. } => RegularType::Long,
            Kind::Float => RegularType::Float,
            Kind::Double => RegularType::Double,
            Kind::Text => RegularType::String,
            Kind::Bytes => RegularType::Bytes,
            Kind::Fixed(size) => RegularType::Fixed(Fixed::new(name(), *size)),
            Kind::Enum { symbols, .. } => RegularType::Enum(Enum::new(name(), symbols.clone())),
            Kind::Array(items) => RegularType::Array(Array::new(key(items))),
            Kind::Map { values, .. } => RegularType::Map(Map::new(key(values))),
            Kind::Union(branches) => {
                RegularType::Union(Union::new(branches.iter().map(key).collect()))
            }
            Kind::Record(record) => {
                let fields = record.fields.iter().map(|it| RecordField::new(&it.name, key(&it.of)));
                RegularType::Record(Record::new(name(), fields.collect()))
            }
        })
    };
    let nodes = (0..types.all().len()).map(swapped).map(node);
    SchemaMut::from_nodes(nodes.collect()).freeze().map_err(|error| error.to_string())
}
