//! One place in a record, and why it may hold nothing.

use std::borrow::Cow;
use std::fmt;

use brooklet_json::{Json, Path, Unreadable, paths_in};

use crate::batch::{Row, headers};
use crate::limits::PAYLOAD_NESTING;
use crate::text::{quote, suggest};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Locator {
    /// A field of the JSON value: its exact name, else a dotted path.
    Value(String),
    Key,
    InKey(String),
    /// The value of a key that is an object of one field, as a primary key mostly is.
    OnlyInKey,
    Header(String),
}

/// What a place holds.
#[derive(Clone, Copy)]
pub enum Found<'a> {
    Json(Json<'a>),
    /// A whole Kafka key, or a header.
    Bytes(&'a [u8]),
}

/// A place that gave nothing. It prints worded to follow "the time" or "the key".
#[derive(Clone, Copy, Debug)]
pub struct Lack<'a> {
    locator: &'a Locator,
    /// What was searched; none if that was null too.
    document: Option<&'a [u8]>,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Null,
    Missing,
    Unreadable(Unreadable),
}

#[inline(always)]
pub fn find<'a>(document: &'a [u8], name: &str) -> Result<Option<Json<'a>>, Unreadable> {
    Path { name, max_depth: PAYLOAD_NESTING.get() }.find(document)
}

/// A clause to follow the name of a field that `document` lacks: the nearest that it has.
pub fn suggest_field(path: &str, document: &[u8]) -> String {
    let paths = paths_in(document);
    let others = || paths.iter().map(String::as_str).filter(|other| *other != path);
    let is_deeper = |other: &&str| other.strip_suffix(path).is_some_and(|it| it.ends_with('.'));
    match others().find(is_deeper) {
        Some(deeper) => format!("; did you mean {deeper:?}?"),
        None => suggest(path, others()),
    }
}

impl Locator {
    pub fn parse(name: &str) -> Result<Locator, String> {
        match name.split_once('.') {
            _ if name.is_empty() => Err("a field's name cannot be empty".into()),
            _ if name == "$key" => Ok(Locator::Key),
            _ if name == "$key.*" => Ok(Locator::OnlyInKey),
            _ if name == "$headers" => Err("name a header, as in \"$headers.NAME\"".into()),
            Some(("$key", path)) => Ok(Locator::InKey(path.into())),
            Some(("$headers", header)) => Ok(Locator::Header(header.into())),
            _ => Ok(Locator::Value(name.into())),
        }
    }

    /// As a pipeline file writes it.
    pub fn name(&self) -> Cow<'_, str> {
        match self {
            Locator::Value(path) => path.into(),
            Locator::Key => "$key".into(),
            Locator::OnlyInKey => "$key.*".into(),
            Locator::InKey(path) => format!("$key.{path}").into(),
            Locator::Header(name) => format!("$headers.{name}").into(),
        }
    }

    #[inline(always)]
    pub fn look<'a>(&'a self, row: &Row<'a>) -> Result<Found<'a>, Lack<'a>> {
        match self {
            Locator::Value(path) => self.look_in(row.value, path),
            Locator::InKey(path) => self.look_in(row.key, path),
            Locator::OnlyInKey => match row.key.map(|key| Json::parse(key)?.members()) {
                Some(Ok(members)) if members.len() == 1 => Ok(Found::Json(members[0].1)),
                _ => Err(self.lack(row.key, Cause::Missing)),
            },
            Locator::Key => row.key.map(Found::Bytes).ok_or(self.lack(None, Cause::Null)),
            Locator::Header(name) => (headers::last(row.headers, name).map(Found::Bytes))
                .ok_or(self.lack(None, Cause::Missing)),
        }
    }

    #[inline(always)]
    pub(crate) fn look_in<'a>(
        &'a self,
        document: Option<&'a [u8]>,
        path: &str,
    ) -> Result<Found<'a>, Lack<'a>> {
        let cause = match document.map(|document| find(document, path)) {
            Some(Ok(Some(found))) if !found.is_null() => return Ok(Found::Json(found)),
            Some(Ok(Some(_))) => Cause::Null,
            Some(Ok(None)) | None => Cause::Missing,
            Some(Err(problem)) => Cause::Unreadable(problem),
        };
        Err(self.lack(document, cause))
    }

    /// A delete has no value. Its Kafka key may have a field of the name, bare or in Kafka
    /// Connect's wrapper.
    pub(crate) fn look_in_key<'a>(&'a self, row: &Row<'a>, path: &str) -> Option<Found<'a>> {
        let wrapped = || self.look_in(row.key, &format!("payload.{path}"));
        self.look_in(row.key, path).or_else(|_| wrapped()).ok()
    }

    #[inline(always)]
    pub fn lack<'a>(&'a self, document: Option<&'a [u8]>, cause: Cause) -> Lack<'a> {
        Lack { locator: self, document, cause }
    }
}

impl Lack<'_> {
    pub fn is_null(&self) -> bool {
        self.cause == Cause::Null
    }
}

impl fmt::Display for Lack<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "field {:?} ", self.locator.name())?;
        match (self.cause, self.document, self.locator) {
            (Cause::Null, ..) => f.write_str("is null"),
            (Cause::Unreadable(problem), document, _) => {
                let document = quote(document.unwrap_or_default());
                write!(f, "cannot be read from {document}: {problem}")?;
                match problem == Unreadable::TooDeep(PAYLOAD_NESTING.get()) {
                    true => write!(f, "; flatten it, or raise {}", PAYLOAD_NESTING.flag()),
                    false => Ok(()),
                }
            }
            (_, Some(document), Locator::Value(path) | Locator::InKey(path)) => {
                write!(f, "is missing from {}{}", quote(document), suggest_field(path, document))
            }
            (_, Some(key), Locator::OnlyInKey) => {
                write!(f, "is missing, as the key {} is no object of one field", quote(key))
            }
            (_, None, Locator::Value(_)) => f.write_str(
                "is missing: the record is a delete, and neither an old row nor its Kafka key \
                 has that field",
            ),
            (_, None, Locator::InKey(_)) => f.write_str("is missing, as the record's key is null"),
            _ => f.write_str("is missing"),
        }
    }
}
