//! Types for a function, in its own language, that take the JSON which a schema's values become.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use crate::documents::SchemaText;
use crate::schema::Chosen;
use crate::temporal::Temporal;
use crate::types::{Kind, Logical, Record, Type, TypeId, Types};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    Python,
}

const RUST_WORDS: &str = "abstract as async await become box break const continue crate do dyn \
    else enum extern false final fn for gen if impl in let loop macro match mod move mut override \
    priv pub ref return self static struct super trait true try type typeof unsafe unsized use \
    virtual where while yield";
const PYTHON_WORDS: &str = "and as assert async await break class continue def del elif else \
    except finally for from global if import in is lambda nonlocal not or pass raise return try \
    while with yield bool bytes date datetime dict float int list str time";
/// What the declarations, the SDKs or the languages use these names for is something else.
const TAKEN: &str = "Aggregate Annotated Any BTreeMap Box Context Decimal Deserialize Error False \
    Group Literal Merge Meta Name NewKey None Option Origin Params Process Record Result Retract \
    Sample Self Serialize Span String Timer TimerChange True Value Vec Window";

struct Printer<'a> {
    types: &'a Types,
    language: Language,
    names: BTreeMap<TypeId, String>,
    /// The records that have been named, in that order.
    records: Vec<(TypeId, &'a Record)>,
    /// The names that must be imported.
    used: BTreeSet<&'static str>,
}

impl Language {
    /// `message` chooses among those of a Protobuf file.
    pub fn declare(self, text: &SchemaText, message: Option<&str>) -> Result<String, String> {
        let chosen = Chosen::new(text, message)?;
        let (types, (names, records, used)) = (chosen.types(), Default::default());
        let mut printer = Printer { types, language: self, names, records, used };
        let root = printer.name_of(types.root, false, 0);
        let mut blocks = Vec::new();
        while let Some((id, record)) = printer.records.get(blocks.len()).copied() {
            blocks.push(printer.record(id, record));
        }
        if !printer.names.contains_key(&types.root) {
            blocks.insert(
                0,
                self.choose(format!("pub type Payload = {root};\n"), format!("Payload = {root}\n")),
            );
        }
        // Python needs a class before the one that holds it, where there is such an order.
        if self == Language::Python {
            blocks.reverse();
        }
        blocks.insert(0, printer.imports());
        Ok(blocks.join(self.choose("\n", "\n\n")))
    }

    fn choose<T>(self, rust: T, python: T) -> T {
        if self == Language::Rust { rust } else { python }
    }
}

/// The words of a name in any style, in lower case.
fn words(name: &str) -> Vec<String> {
    let (mut words, mut last) = (vec![String::new()], ' ');
    for letter in name.chars() {
        if !letter.is_ascii_alphanumeric()
            || (letter.is_ascii_uppercase() && !last.is_ascii_uppercase())
        {
            words.push(String::new());
        }
        words.last_mut().into_iter().for_each(|word| {
            word.extend(Some(letter.to_ascii_lowercase()).filter(char::is_ascii_alphanumeric));
        });
        last = letter;
    }
    words.retain(|word| !word.is_empty());
    words
}

/// `name`, or the first of `name2` and so on that is free.
fn unused(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{name}{number}"));
    [name.into()].into_iter().chain(numbered).find(|it: &String| !is_taken(it)).unwrap_or_default()
}

fn camel_case(name: &str) -> String {
    words(name).iter().map(|word| word[..1].to_ascii_uppercase() + &word[1..]).collect()
}

impl<'a> Printer<'a> {
    fn uses(&mut self, rust: &'static str, python: &'static str) -> String {
        let name = self.language.choose(rust, python);
        self.used.insert(name);
        name.into()
    }

    /// A record that `is_inline` is boxed if it may be one that holds this one.
    fn name_of(&mut self, id: TypeId, is_inline: bool, depth: usize) -> String {
        let (types, language) = (self.types, self.language);
        let Type { kind, logical } = &types[id];
        match (kind, logical) {
            _ if depth > 32 => self.uses("Value", "Any"),
            (_, Some(Logical::Decimal { .. } | Logical::VariableDecimal)) => {
                self.uses("Decimal", "Decimal")
            }
            (_, Some(Logical::Temporal(Temporal::Date))) => self.uses("String", "date"),
            (_, Some(Logical::Temporal(Temporal::Time(_)))) => self.uses("String", "time"),
            (_, Some(Logical::Temporal(_))) => self.uses("String", "datetime"),
            (_, Some(Logical::Duration | Logical::Json)) | (Kind::Any, _) => {
                self.uses("Value", "Any")
            }
            (_, Some(Logical::Uuid)) | (Kind::Text | Kind::Enum { .. }, _) => {
                self.uses("String", "str")
            }
            (Kind::Null, _) => self.uses("()", "None"),
            (Kind::Boolean, _) => "bool".into(),
            (Kind::Integer { bits, is_signed }, _) => language
                .choose(format!("{}{bits}", if *is_signed { 'i' } else { 'u' }), "int".into()),
            (Kind::Float, _) => self.uses("f32", "float"),
            (Kind::Double, _) => self.uses("f64", "float"),
            (Kind::Bytes | Kind::Fixed(_), _) => self.uses("String", "bytes"),
            (Kind::Array(items), _) => {
                let items = self.name_of(*items, false, depth + 1);
                language.choose(format!("Vec<{items}>"), format!("list[{items}]"))
            }
            (Kind::Map { values, .. }, _) => {
                let (map, values) =
                    (self.uses("BTreeMap", "dict"), self.name_of(*values, false, depth + 1));
                language.choose(format!("{map}<String, {values}>"), format!("{map}[str, {values}]"))
            }
            (Kind::Union(_), _) if types.without_null(id) == id => self.uses("Value", "Any"),
            (Kind::Union(_), _) => {
                let inner = self.name_of(types.without_null(id), is_inline, depth + 1);
                language.choose(format!("Option<{inner}>"), format!("{inner} | None"))
            }
            (Kind::Record(record), _) => {
                let name = self.record_name(id, record);
                let is_boxed = language == Language::Rust && is_inline && self.holds_itself(id);
                if is_boxed { format!("Box<{name}>") } else { name }
            }
        }
    }

    fn holds_itself(&self, record: TypeId) -> bool {
        let (mut open, mut seen) = (vec![record], BTreeSet::new());
        while let Some(id) = open.pop() {
            if let Kind::Record(Record { fields, .. }) = &self.types[id].kind {
                let held = fields.iter().map(|field| self.types.without_null(field.of));
                open.extend(held.filter(|id| seen.insert(*id)));
            }
        }
        seen.contains(&record)
    }

    fn record_name(&mut self, id: TypeId, record: &'a Record) -> String {
        if !self.names.contains_key(&id) {
            // Debezium calls each table's row `Value`, in a namespace that ends with the table.
            let mut parts = record.name.rsplit('.').map(camel_case);
            let mut name = parts.next().unwrap_or_default();
            let is_reserved = |name: &str| TAKEN.split(' ').any(|taken| taken == name);
            if is_reserved(&name) || !name.starts_with(char::is_alphabetic) {
                let outer = parts.next().filter(|outer| outer.starts_with(char::is_alphabetic));
                name.insert_str(0, outer.as_deref().unwrap_or("Payload"));
            }
            let name =
                unused(&name, |it| is_reserved(it) || self.names.values().any(|known| known == it));
            self.names.insert(id, name);
            self.records.push((id, record));
        }
        self.names[&id].clone()
    }

    fn record(&mut self, id: TypeId, record: &Record) -> String {
        let (language, name) = (self.language, self.names[&id].clone());
        let mut text = language.choose(
            format!("#[derive(Clone, Debug, Serialize, Deserialize)]\npub struct {name} {{\n"),
            format!("@dataclass(kw_only=True)\nclass {name}:\n"),
        );
        let mut taken = BTreeSet::new();
        for field in &record.fields {
            let mut own = words(&field.name).join("_");
            if !own.starts_with(char::is_alphabetic) {
                own.insert_str(0, "field_");
            }
            if language.choose(RUST_WORDS, PYTHON_WORDS).split(' ').any(|word| word == own) {
                own.push('_');
            }
            let own = unused(&own, |it| taken.contains(it));
            let (of, outer) =
                (self.name_of(field.of, true, 0), serde_json::Value::from(&*field.name));
            let default = if self.types.takes_null(field.of) { " = None" } else { "" };
            let _ = match (language, own == field.name) {
                (Language::Rust, true) => writeln!(text, "    pub {own}: {of},"),
                (Language::Rust, false) => {
                    writeln!(text, "    #[serde(rename = {:?})]\n    pub {own}: {of},", field.name)
                }
                (Language::Python, true) => writeln!(text, "    {own}: {of}{default}"),
                (Language::Python, false) => {
                    self.used.extend(["Annotated", "Name"]);
                    writeln!(text, "    {own}: Annotated[{of}, Name({outer})]{default}")
                }
            };
            taken.insert(own);
        }
        text + language.choose("}\n", if record.fields.is_empty() { "    pass\n" } else { "" })
    }

    fn imports(&self) -> String {
        let if_used = |name: &str, text| if self.used.contains(name) { text } else { "" };
        if self.language == Language::Rust {
            let decimal = "\n/// A number with all of its digits, which `get` gives.\n\
                pub type Decimal = Box<brooklet_sdk::serde_json::value::RawValue>;\n";
            let map = if_used("BTreeMap", "use std::collections::BTreeMap;\n\n");
            return [map, "use brooklet_sdk::prelude::*;\n", if_used("Decimal", decimal)].concat();
        }
        let from = |module: &str, names: &[&str]| {
            let used =
                Vec::from_iter(names.iter().copied().filter(|name| self.used.contains(name)));
            if used.is_empty() {
                String::new()
            } else {
                format!("from {module} import {}\n", used.join(", "))
            }
        };
        [
            "from __future__ import annotations\n\nfrom dataclasses import dataclass\n",
            &from("datetime", &["date", "datetime", "time"]),
            &from("decimal", &["Decimal"]),
            &from("typing", &["Annotated", "Any"]),
            if_used("Name", "\nfrom brooklet import Name\n"),
        ]
        .concat()
    }
}
