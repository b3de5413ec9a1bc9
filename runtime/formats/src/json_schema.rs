//! JSON Schema. `boon` checks results against it. Payloads are JSON already, but for the types that
//! Kafka Connect's converter names in a `title`.

use std::collections::BTreeMap;
use std::sync::Arc;

use boon::{
    CompileError, Compiler, Draft, ErrorKind, SchemaIndex, Schemas, UrlLoader, ValidationError,
};
use serde_json::Value;

use crate::fault::Fault;
use crate::types::{Absent, DECLARATION_DEPTH, Field, Kind, Logical, Record, TypeId, Types};

/// Each by the name that others refer to it with. The last is the schema.
#[derive(Clone, Debug)]
pub(crate) struct Documents(Arc<[(String, Value)]>);

pub(crate) struct Validator {
    schemas: Schemas,
    index: SchemaIndex,
}

/// The other documents that `text` refers to.
pub(crate) fn imports_of(text: &str) -> Result<Vec<String>, String> {
    let document: Value = serde_json::from_str(text).map_err(|it| format!("not JSON: {it}"))?;
    let (mut open, mut imports) = (vec![&document], Vec::new());
    while let Some(value) = open.pop() {
        let name = value["$ref"].as_str().and_then(|target| target.split('#').next());
        imports.extend(name.filter(|name| !name.is_empty()).map(String::from));
        open.extend(value.as_object().into_iter().flat_map(|members| members.values()));
        open.extend(value.as_array().into_iter().flatten());
    }
    imports.sort_unstable();
    imports.dedup();
    Ok(imports)
}

impl Documents {
    pub(crate) fn parse<'a>(
        documents: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Result<Documents, String> {
        let parse = |(name, text): (&str, &str)| match serde_json::from_str(text) {
            Ok(document) => Ok((name.into(), document)),
            Err(error) => Err(format!("not JSON: {error}")),
        };
        documents.map(parse).collect::<Result<_, _>>().map(Documents)
    }

    fn position(&self, url: &str) -> Option<usize> {
        self.0.iter().position(|(name, document)| {
            let name = name.trim_start_matches(['.', '/']);
            document["$id"] == url || url == name || url.ends_with(&format!("/{name}"))
        })
    }

    pub(crate) fn validator(&self) -> Result<Validator, String> {
        const MAIN: &str = "schema:///main";
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        // The registry's default.
        compiler.set_default_draft(Draft::V7);
        compiler.use_loader(Box::new(self.clone()));
        let main = self.0.last().map(|(_, document)| document.clone()).unwrap_or_default();
        let explain = |error: CompileError| format!("{error:#}").replace('\n', " ");
        compiler.add_resource(MAIN, main).map_err(explain)?;
        let index = compiler.compile(MAIN, &mut schemas).map_err(explain)?;
        Ok(Validator { schemas, index })
    }

    /// As much as types can say of it.
    pub(crate) fn types(&self) -> Types {
        let mut reader = Reader { documents: self, types: Types::default(), seen: BTreeMap::new() };
        reader.types.root = reader.reference("#", self.0.len() - 1, "Value", 0);
        reader.types
    }
}

/// Nothing is fetched, and no file is read.
impl UrlLoader for Documents {
    fn load(&self, url: &str) -> Result<Value, Box<dyn std::error::Error>> {
        Ok(self.0[self.position(url).ok_or("it is not among the references")?].1.clone())
    }
}

impl Validator {
    pub(crate) fn check(&self, json: &[u8]) -> Result<(), Fault> {
        let value =
            serde_json::from_slice(json).map_err(|it| format!("is not valid JSON: {it}"))?;
        self.schemas.validate(&value, self.index).map_err(|error| fault_of(&error))
    }
}

/// The cause that is deepest in the value says the most.
fn fault_of(error: &ValidationError<'_, '_>) -> Fault {
    let deepest = error.causes.iter().rev().map(fault_of).max_by_key(|fault| fault.path.len());
    deepest.unwrap_or_else(|| {
        let location = error.instance_location.to_string();
        let mut path = Vec::from_iter(location.split('/').skip(1).map(String::from));
        let problem = match &error.kind {
            ErrorKind::Required { want } if !want.is_empty() => {
                path.push(want[0].into());
                "is missing".into()
            }
            ErrorKind::AdditionalProperties { got } if !got.is_empty() => {
                path.push(got[0].to_string());
                "is not in the schema".into()
            }
            kind => format!("breaks the schema: {kind}"),
        };
        path.reverse();
        Fault { path, problem }
    })
}

impl std::fmt::Debug for Validator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Validator").finish_non_exhaustive()
    }
}

struct Reader<'a> {
    documents: &'a Documents,
    types: Types,
    /// By the address of what a reference leads to.
    seen: BTreeMap<*const Value, TypeId>,
}

impl<'a> Reader<'a> {
    fn reference(&mut self, target: &str, document: usize, name: &str, depth: usize) -> TypeId {
        let (url, pointer) = target.split_once('#').unwrap_or((target, ""));
        let document = if url.is_empty() { Some(document) } else { self.documents.position(url) };
        let name = pointer.rsplit_once('/').map_or(name, |(_, last)| last);
        match document.and_then(|at| Some((at, self.documents.0[at].1.pointer(pointer)?))) {
            Some((document, schema)) => self.schema(schema, document, name, depth),
            None => self.types.add(Kind::Any),
        }
    }

    /// `name` is for an object that has no title.
    fn schema(&mut self, schema: &'a Value, document: usize, name: &str, depth: usize) -> TypeId {
        if let Some(id) = self.seen.get(&std::ptr::from_ref(schema)) {
            return *id;
        }
        let (depth, is_too_deep) = (depth + 1, depth > DECLARATION_DEPTH);
        if let Some(target) = schema["$ref"].as_str().filter(|_| !is_too_deep) {
            return self.reference(target, document, name, depth);
        }
        let id = self.types.add(Kind::Any);
        self.seen.insert(schema, id);
        if is_too_deep {
            return id;
        }
        let title = schema["title"].as_str().unwrap_or(name);
        let listed =
            schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), |it| it);
        let branches = match schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
            Some(branches) if schema["type"].is_null() => {
                Vec::from_iter(branches.iter().map(|it| self.schema(it, document, title, depth)))
            }
            _ if listed.len() == 1 => {
                self.define(id, &listed[0], schema, (document, title, depth));
                return id;
            }
            _ => Vec::from_iter(listed.iter().map(|kind| {
                let branch = self.types.add(Kind::Any);
                self.define(branch, kind, schema, (document, title, depth));
                branch
            })),
        };
        if branches.iter().all(|it| *it != id && !matches!(self.types[*it].kind, Kind::Union(_))) {
            self.types.define(id, Kind::Union(branches));
        }
        id
    }

    fn define(
        &mut self,
        id: TypeId,
        kind: &Value,
        schema: &'a Value,
        (document, name, depth): (usize, &str, usize),
    ) {
        let logical = Logical::of_connect(name, &schema["connect.parameters"]);
        let kind = match (kind.as_str().unwrap_or_default(), schema["properties"].as_object()) {
            ("null", _) => Kind::Null,
            _ if matches!(logical, Some(Logical::Decimal { .. })) => Kind::Bytes,
            ("boolean", _) => Kind::Boolean,
            ("integer", _) => Kind::signed(64),
            ("number", _) => Kind::Double,
            ("string", _) => Kind::Text,
            ("array", _) => Kind::Array(self.schema(&schema["items"], document, name, depth)),
            ("object" | "", Some(properties)) => {
                let required = schema["required"].as_array().map_or(&[][..], |it| it);
                let fields = properties.iter().map(|(name, property)| {
                    let of = self.schema(property, document, name, depth);
                    let is_required = required.iter().any(|it| it == name);
                    let of = if is_required { of } else { self.types.nullable(of) };
                    Field::new(name, of, Absent::Null)
                });
                Record::new(name, fields.collect()).map_or(Kind::Any, Kind::Record)
            }
            ("object", None) => Kind::Map {
                keys: self.types.add(Kind::Text),
                values: self.schema(&schema["additionalProperties"], document, name, depth),
            },
            _ => Kind::Any,
        };
        self.types.define(id, kind);
        self.types.annotate(id, logical);
    }
}
