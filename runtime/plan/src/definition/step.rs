use brooklet_record::fields::Field;
use brooklet_record::time::Span;
use brooklet_sql::has_aggregate;
use serde::{Deserialize, Serialize};

use super::document::Item;
use super::table::{
    FileLocation, Table, choice, field, flag, params, positive_span, span, text, texts,
};
use super::{FunctionName, Window, check_name};
use crate::Kind;

/// One operation on the records of sources or other steps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    pub was: Option<String>,
    pub from: Vec<String>,
    /// Absent only if the file has a mistake here.
    pub action: Option<Action>,
    /// Its `where`.
    pub condition: Option<String>,
    pub select: Option<String>,
    pub params: serde_json::Value,
    pub key: Option<Rekey>,
    pub window: Option<WindowUse>,
    pub emit_updates: bool,
    pub clock_by_key: bool,
    pub with: Option<String>,
    pub with_key: Option<Field>,
    pub foreign_key: Option<Field>,
    pub kind: Option<JoinKind>,
    pub before: Option<Span>,
    pub after: Option<Span>,
    pub ordered: bool,
    pub ttl: Option<Span>,
    pub on_error: Option<OnError>,
    #[serde(skip)]
    pub(crate) location: FileLocation,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Call(Kind, FunctionName),
    /// Its `select`, or else its `where`, stands in the place of a function.
    Sql(Kind),
    Table,
}

impl Action {
    pub fn kind(&self) -> Option<Kind> {
        match self {
            Action::Call(kind, _) | Action::Sql(kind) => Some(*kind),
            Action::Table => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rekey {
    Field(Field),
    /// One group for all records, whose key is `all`.
    Global,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WindowUse {
    Inline(Window),
    Registered(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JoinKind {
    Inner,
    Left,
    Outer,
}

impl JoinKind {
    /// Whether a record of `side` (0 is the left) gives a result without a partner.
    pub fn keeps(self, side: u16) -> bool {
        self == JoinKind::Outer || (self == JoinKind::Left && side == 0)
    }
}

impl std::fmt::Display for JoinKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            JoinKind::Inner => "inner",
            JoinKind::Left => "left",
            JoinKind::Outer => "outer",
        })
    }
}

/// The keys that suit only some steps, and those steps.
const RESTRICTED: [(&[&str], &[&str]); 4] = [
    (&["window", "emit", "clock"], &["aggregate"]),
    (&["with", "with_key", "foreign_key", "kind", "within", "before", "after"], &["join"]),
    (&["ordered", "ttl"], &["aggregate", "join", "process", "table"]),
    (&["params", "where"], &["map", "filter", "aggregate", "join", "process"]),
];

impl Step {
    /// The kind of its function, or of the SQL in the place of one.
    pub fn call_kind(&self) -> Option<Kind> {
        self.action.as_ref()?.kind()
    }

    pub(super) fn read(name: &str, mut table: Table<'_>) -> Step {
        let from = table.require("from", texts).unwrap_or_default();
        let action = read_action(&mut table);
        let global = table.get("global", flag).unwrap_or(false);
        for (key, other) in
            [("within", "before"), ("within", "after"), ("key", "global"), ("with_key", "global")]
        {
            if table.location.has(key) && table.location.has(other) && (global || other != "global")
            {
                table.report(other, format!("give {key:?} or {other:?}, not both"));
            }
        }
        let within = table.get("within", span);
        let kinds =
            [("inner", JoinKind::Inner), ("left", JoinKind::Left), ("outer", JoinKind::Outer)];
        let real_field = |key: &Field| !key.is_whole_key();
        Step {
            name: name.into(),
            was: table.get("was", super::source::former_name),
            from: from.into_iter().map(Into::into).collect(),
            action,
            condition: table.get("where", text).map(Into::into),
            select: table.get("select", text).map(Into::into),
            params: table.get("params", params).unwrap_or_else(|| serde_json::json!({})),
            key: (table.get("key", field).filter(real_field).map(Rekey::Field))
                .or(global.then_some(Rekey::Global)),
            window: read_window(&mut table),
            emit_updates: table
                .get("emit", |item| choice(item, &[("final", false), ("updates", true)]))
                .unwrap_or(false),
            clock_by_key: table
                .get("clock", |item| choice(item, &[("partition", false), ("key", true)]))
                .unwrap_or(false),
            with: table.get("with", text).map(Into::into),
            with_key: table.get("with_key", field).filter(real_field),
            foreign_key: table.get("foreign_key", field),
            kind: table.get("kind", |item| choice(item, &kinds)),
            before: table.get("before", span).or(within),
            after: table.get("after", span).or(within),
            ordered: table.get("ordered", flag).unwrap_or(false),
            ttl: table.get("ttl", positive_span),
            on_error: table.get("on_error", OnError::read),
            location: table.close(),
        }
    }
}

fn read_action(table: &mut Table<'_>) -> Option<Action> {
    let mut given = Vec::new();
    for kind in Kind::ALL {
        let function = table.get(kind.name(), |item| FunctionName::parse(text(item)?));
        if table.location.has(kind.name()) {
            given.push((kind.name(), function.map(|function| Action::Call(kind, function))));
        }
    }
    if table.get("table", flag) == Some(true) {
        given.push(("table", Some(Action::Table)));
    }
    let has = |key| table.location.has(key);
    if has("select") || (has("where") && given.is_empty() && !has("with") && !has("window")) {
        let kind = match (has("with"), has("window"), has("select")) {
            (true, ..) => Kind::Join,
            (_, true, _) => Kind::Aggregate,
            (.., false) => Kind::Filter,
            _ => match table.item("select").and_then(|item| text(item).ok()) {
                Some(select) if has_aggregate(select) => Kind::Aggregate,
                _ => Kind::Map,
            },
        };
        if table.location.has("params") && given.is_empty() {
            table.report("params", "\"params\" are for a function; SQL takes [vars]");
        }
        given.push((kind.name(), Some(Action::Sql(kind))));
    }
    let [(name, action)] = &given[..] else {
        table.report(
            "",
            "give exactly one of select, map, filter, aggregate, join, process and table = true",
        );
        return None;
    };
    for (keys, _) in RESTRICTED.iter().filter(|(_, actions)| !actions.contains(name)) {
        for key in keys.iter() {
            if table.location.has(key) {
                table.report(key, format!("{key:?} has no meaning on a {name} step"));
            }
        }
    }
    action.clone()
}

fn read_window(table: &mut Table<'_>) -> Option<WindowUse> {
    if table.item("window")?.scalar().is_string() {
        let name =
            table.get("window", |item| text(item).and_then(|name| check_name(name).map(|()| name)));
        return name.map(|name| WindowUse::Registered(name.into()));
    }
    table.nested("window", Window::read).map(WindowUse::Inline)
}

/// What becomes of a record that fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    #[default]
    DeadLetter,
    Skip,
    Halt,
}

impl OnError {
    pub(super) fn read(item: &Item) -> Result<OnError, String> {
        choice(
            item,
            &[
                ("dead-letter", OnError::DeadLetter),
                ("skip", OnError::Skip),
                ("halt", OnError::Halt),
            ],
        )
    }
}
