//! Fitting JSON to a type, on the way out. Nothing is rounded, cut or left out to make it fit.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use brooklet_json::{Decimal, Json};
use brooklet_record::text::{quote, shorten, suggest};
use brooklet_record::time::EPOCH_SECONDS;

use crate::decimal::Scaled;
use crate::fault::Fault;
use crate::output::deeper;
use crate::temporal::Temporal;
use crate::types::{Absent, Field, Kind, Logical, Record, Type, TypeId, Types};

/// A value that is known to fit its type.
#[derive(Debug)]
pub(crate) enum Datum<'a> {
    /// Also a field that is left unset.
    Null,
    Boolean(bool),
    Integer(i128),
    Float(f32),
    Double(f64),
    Text(Cow<'a, str>),
    Bytes(Vec<u8>),
    Decimal(Scaled),
    Array(Vec<Datum<'a>>),
    Map(Vec<(Datum<'a>, Datum<'a>)>),
    /// One for each field.
    Record(Vec<Datum<'a>>),
    Branch(TypeId, Box<Datum<'a>>),
    Any(Json<'a>),
}

/// Results are plain JSON. A field's default is written as its schema language has it.
#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    Plain,
    Avro,
    Connect,
}

struct Fitting<'a> {
    types: &'a Types,
    spelling: Spelling,
    /// Unions within unions could be tried in more ways than there is time for.
    tries_left: usize,
    /// Whether the value would read back as it is. A union prefers such a branch.
    is_natural: bool,
}

/// The one value in `text`, checked throughout.
pub(crate) fn parse(text: &[u8]) -> Result<Json<'_>, Fault> {
    serde_json::from_slice::<&serde_json::value::RawValue>(text)
        .map_err(|error| format!("is not valid JSON: {error}"))?;
    Ok(Json::parse(text)?)
}

/// The contents of a string, or any other value as it is written.
pub(crate) fn text_of(json: Json<'_>) -> Result<Cow<'_, str>, Fault> {
    Ok(match json.text()? {
        Cow::Borrowed(text) => String::from_utf8_lossy(text),
        Cow::Owned(text) => String::from_utf8_lossy(&text).into_owned().into(),
    })
}

pub(crate) fn fit<'a>(types: &'a Types, text: &'a [u8]) -> Result<Datum<'a>, Fault> {
    let tries_left = 64 * (text.len() + types.all().len());
    let mut fitting = Fitting { types, spelling: Spelling::Plain, tries_left, is_natural: true };
    fitting.value(types.root, parse(text)?, 0)
}

fn whole_number(text: &str) -> Option<i128> {
    text.parse().ok().or_else(|| Decimal::parse(text)?.to_string().parse().ok())
}

fn within_range(number: i128, kind: &Kind) -> Result<Datum<'static>, Fault> {
    let &Kind::Integer { bits, is_signed } = kind else { return Ok(Datum::Integer(number)) };
    let lowest = if is_signed { -(1 << (bits - 1)) } else { 0 };
    match (lowest..lowest + (1 << bits)).contains(&number) {
        true => Ok(Datum::Integer(number)),
        false => Err(format!("is out of the range of the schema's {bits}-bit integer").into()),
    }
}

impl<'a> Fitting<'a> {
    fn value(&mut self, id: TypeId, json: Json<'a>, depth: usize) -> Result<Datum<'a>, Fault> {
        let tries_left = self.tries_left.checked_sub(1);
        self.tries_left = tries_left.ok_or("could be too many branches of its unions")?;
        let Type { kind, logical } = &self.types[id];
        let logical = logical.filter(|_| self.spelling == Spelling::Plain);
        let fitted = match (kind, logical, json.raw()) {
            (Kind::Union(branches), ..) => Some(self.union(id, branches, json, depth)?),
            (Kind::Null | Kind::Any, _, b"null") => Some(Datum::Null),
            (_, _, b"null") => None,
            (Kind::Any, ..) => Some(Datum::Any(json)),
            (_, Some(logical), _) => self.logical(kind, logical, json)?,
            (Kind::Boolean, _, word @ (b"true" | b"false")) => {
                Some(Datum::Boolean(word == b"true"))
            }
            (_, _, [b'"', ..]) => self.string(kind, text_of(json)?)?,
            (_, _, [b'-' | b'0'..=b'9', ..]) => self.number(kind, &text_of(json)?)?,
            (Kind::Array(items), _, [b'[', ..]) => {
                let (depth, elements) = (deeper(depth)?, json.elements()?.into_iter().enumerate());
                let fitted = elements.map(|(index, element)| {
                    self.value(*items, element, depth).map_err(|fault| fault.within(index))
                });
                Some(Datum::Array(fitted.collect::<Result<_, _>>()?))
            }
            (&Kind::Map { keys, values }, _, [b'{', ..]) => {
                let depth = deeper(depth)?;
                let fitted = json.members()?.into_iter().map(|(name, value)| {
                    let entry = self.entry((keys, values), name, value, depth);
                    entry.map_err(|fault| fault.within(text_of(name).unwrap_or_default()))
                });
                Some(Datum::Map(fitted.collect::<Result<_, _>>()?))
            }
            (Kind::Record(record), _, [b'{', ..]) => {
                Some(self.record(record, json, deeper(depth)?)?)
            }
            _ => None,
        };
        fitted.ok_or_else(|| self.misfit(id, json))
    }

    fn misfit(&self, id: TypeId, json: Json<'_>) -> Fault {
        let written = String::from_utf8_lossy(&json.raw()[..json.raw().len().min(200)]);
        let more = if written.len() > 60 { "…" } else { "" };
        let shown = shorten(&written, 60).replace(char::is_control, " ");
        format!("is {shown}{more}, and the schema wants {}", describe(self.types, id)).into()
    }

    fn union(
        &mut self,
        id: TypeId,
        branches: &[TypeId],
        json: Json<'a>,
        depth: usize,
    ) -> Result<Datum<'a>, Fault> {
        let was_natural = self.is_natural;
        let (mut second_best, mut faults) = (None, Vec::new());
        for &branch in branches {
            if matches!(self.types[branch].kind, Kind::Null) != json.is_null() {
                continue;
            }
            self.is_natural = true;
            match self.value(branch, json, depth).map(|it| Datum::Branch(branch, Box::new(it))) {
                Ok(datum) if self.is_natural => {
                    self.is_natural = was_natural;
                    return Ok(datum);
                }
                Ok(datum) => second_best = second_best.or(Some(datum)),
                Err(fault) => faults.push(fault),
            }
        }
        self.is_natural = false;
        let is_only_branch = faults.len() == 1;
        let deepest = faults.into_iter().rev().max_by_key(|fault| fault.path.len());
        let telling = deepest.filter(|fault| is_only_branch || !fault.path.is_empty());
        second_best.ok_or_else(|| telling.unwrap_or_else(|| self.misfit(id, json)))
    }

    fn string(&mut self, kind: &Kind, text: Cow<'a, str>) -> Result<Option<Datum<'a>>, Fault> {
        let special = ["NaN", "Infinity", "-Infinity"].contains(&&*text);
        self.is_natural &= matches!(kind, Kind::Text | Kind::Enum { .. });
        Ok(match kind {
            Kind::Text => Some(Datum::Text(text)),
            Kind::Enum { symbols, .. } if symbols.iter().any(|it| *it == text) => {
                Some(Datum::Text(text))
            }
            Kind::Enum { symbols, .. } => {
                let hint = suggest(&text, symbols.iter().map(String::as_str));
                let shown = quote(text.as_bytes());
                return Err(format!("is {shown}, which its enum lacks{hint}").into());
            }
            Kind::Float if special => text.parse().ok().map(Datum::Float),
            Kind::Double if special => text.parse().ok().map(Datum::Double),
            Kind::Bytes | Kind::Fixed(_) => {
                let bytes = match self.spelling {
                    Spelling::Avro => text.chars().map(|it| u8::try_from(it).ok()).collect(),
                    _ => BASE64.decode(&*text).ok(),
                };
                let fits = |it: &Vec<u8>| !matches!(kind, Kind::Fixed(size) if *size != it.len());
                bytes.filter(fits).map(Datum::Bytes)
            }
            _ => None,
        })
    }

    fn number(&mut self, kind: &Kind, text: &str) -> Result<Option<Datum<'a>>, Fault> {
        let has_fraction = text.contains(['.', 'e', 'E']);
        let is_kept =
            |as_read: String| has_fraction && Decimal::parse(&as_read) == Decimal::parse(text);
        // An integer that a double rounds is most often an id.
        let is_rounded =
            || text.parse().is_ok_and(|whole: i64| whole as f64 as i128 != whole.into());
        Ok(match kind {
            Kind::Integer { .. } => {
                self.is_natural &= !has_fraction;
                whole_number(text).map(|number| within_range(number, kind)).transpose()?
            }
            Kind::Enum { takes_numbers: true, .. } => {
                whole_number(text).map(|it| within_range(it, &Kind::signed(32))).transpose()?
            }
            Kind::Float | Kind::Double if is_rounded() => {
                return Err(format!("is {text}, an integer that a double would round").into());
            }
            Kind::Float => text.parse().ok().filter(|it: &f32| it.is_finite()).map(|number| {
                self.is_natural &= is_kept(format!("{number:e}"));
                Datum::Float(number)
            }),
            Kind::Double => text.parse().ok().filter(|it: &f64| it.is_finite()).map(|number| {
                self.is_natural &= is_kept(format!("{number:e}"));
                Datum::Double(number)
            }),
            _ => None,
        })
    }

    fn logical(
        &mut self,
        kind: &Kind,
        logical: Logical,
        json: Json<'a>,
    ) -> Result<Option<Datum<'a>>, Fault> {
        let (text, is_string) = (text_of(json)?, json.raw().starts_with(b"\""));
        let is_decimal = matches!(logical, Logical::Decimal { .. } | Logical::VariableDecimal);
        self.is_natural &= is_string != is_decimal;
        Ok(match logical {
            Logical::Temporal(temporal) if is_string => {
                Some(within_range(temporal.read(&text)?, kind)?)
            }
            Logical::Temporal(Temporal::Timestamp { .. })
                if whole_number(&text).is_some_and(|it| EPOCH_SECONDS.contains(&it)) =>
            {
                let problem = "which looks like epoch seconds; give milliseconds, or RFC 3339";
                return Err(format!("is {text}, {problem}").into());
            }
            Logical::Temporal(temporal) => {
                let count = whole_number(&text).map(|number| temporal.of_number(number));
                count.map(|count| within_range(count, kind)).transpose()?
            }
            _ if is_decimal && Decimal::parse(&text).is_none() => None,
            Logical::Decimal { scale, precision } => {
                let scaled = Scaled::of(&text, Some(scale))?;
                if let Some(most) = precision.filter(|most| scaled.digits > *most) {
                    return Err(format!("is {text}, past the schema's {most} digits").into());
                }
                Some(Datum::Bytes(match kind {
                    Kind::Fixed(size) => scaled.widened(*size)?,
                    _ => scaled.unscaled,
                }))
            }
            Logical::VariableDecimal => {
                let scaled = Scaled::of(&text, None)?;
                Some(match kind {
                    Kind::Record(_) => {
                        let scale = Datum::Integer(scaled.scale.into());
                        Datum::Record(vec![scale, Datum::Bytes(scaled.unscaled)])
                    }
                    _ => Datum::Decimal(scaled),
                })
            }
            Logical::Uuid => {
                uuid::Uuid::try_parse(&text).ok().map(|id| Datum::Bytes(id.as_bytes().into()))
            }
            Logical::Duration => {
                let parts: serde_json::Value =
                    serde_json::from_slice(json.raw()).unwrap_or_default();
                let part = |name| Some(u32::try_from(parts[name].as_u64()?).ok()?.to_le_bytes());
                let parts = ["months", "days", "milliseconds"].map(part);
                parts.into_iter().collect::<Option<Vec<_>>>().map(|it| Datum::Bytes(it.concat()))
            }
            Logical::Json => Some(Datum::Text(String::from_utf8_lossy(json.raw()))),
        })
    }

    /// JSON's keys are strings, so any other key is inside one.
    fn entry(
        &mut self,
        (keys, values): (TypeId, TypeId),
        name: Json<'a>,
        value: Json<'a>,
        depth: usize,
    ) -> Result<(Datum<'a>, Datum<'a>), Fault> {
        let inner = parse(&name.raw()[1..name.raw().len() - 1]);
        let key = self.value(keys, name, depth).or_else(|fault| match inner {
            Ok(inner) => self.value(keys, inner, depth),
            Err(_) => Err(fault),
        });
        Ok((key?, self.value(values, value, depth)?))
    }

    fn record(
        &mut self,
        record: &'a Record,
        json: Json<'a>,
        depth: usize,
    ) -> Result<Datum<'a>, Fault> {
        let mut given = vec![None; record.fields.len()];
        for (name, value) in json.members()? {
            let name = text_of(name)?;
            let Some(position) = record.position(name.as_bytes()) else {
                let hint = suggest(&name, record.fields.iter().map(|field| &*field.name));
                return Err(Fault::from(format!("is not in the schema{hint}")).within(name));
            };
            given[position].get_or_insert(value);
        }
        let fitted = record.fields.iter().zip(given).map(|(field, json)| {
            match json {
                Some(json) => self.value(field.of, json, depth),
                None => self.absent(field, depth),
            }
            .map_err(|fault| fault.within(&field.name))
        });
        Ok(Datum::Record(fitted.collect::<Result<_, _>>()?))
    }

    fn absent(&mut self, field: &'a Field, depth: usize) -> Result<Datum<'a>, Fault> {
        let (spelling, default) = match &field.absent {
            Absent::AvroDefault(default) => (Spelling::Avro, &**default),
            Absent::ConnectDefault(default) => (Spelling::Connect, &**default),
            Absent::Null if self.types.takes_null(field.of) => (self.spelling, "null"),
            Absent::Null => return Err("is missing, and the schema has no default for it".into()),
            Absent::Unset => return Ok(Datum::Null),
        };
        let outer = std::mem::replace(&mut self.spelling, spelling);
        let fitted = self.value(field.of, Json::parse(default.as_bytes())?, depth);
        (self.spelling, self.is_natural) = (outer, false);
        fitted.map_err(|_| "is missing, and its default does not fit its type".into())
    }
}

fn describe(types: &Types, id: TypeId) -> String {
    match (&types[id].kind, types[id].logical) {
        (_, Some(Logical::Temporal(temporal))) => return temporal.describe(),
        (_, Some(Logical::Decimal { .. } | Logical::VariableDecimal)) => "a decimal number",
        (_, Some(Logical::Uuid)) => "a UUID",
        (_, Some(Logical::Duration)) => "an object of months, days and milliseconds",
        (_, Some(Logical::Json)) | (Kind::Any, _) => "a JSON value",
        (Kind::Null, _) => "null",
        (Kind::Boolean, _) => "true or false",
        (Kind::Integer { .. }, _) => "a whole number",
        (Kind::Float, _) => "a 32-bit float",
        (Kind::Double, _) => "a number",
        (Kind::Text, _) => "a string",
        (Kind::Bytes, _) => "bytes in base64",
        (Kind::Fixed(size), _) => return format!("{size} bytes in base64"),
        (Kind::Enum { name, .. }, _) => return format!("a name of the enum {name:?}"),
        (Kind::Array(_), _) => "an array",
        (Kind::Map { .. } | Kind::Record(_), _) => "an object",
        (Kind::Union(branches), _) => {
            return Vec::from_iter(branches.iter().map(|it| describe(types, *it))).join(" or ");
        }
    }
    .into()
}
