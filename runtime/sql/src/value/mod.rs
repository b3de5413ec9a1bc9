//! Values, each of which has its own type.

mod cast;
mod decimal;
mod identity;
mod interval;
mod json;
mod moment;
mod order;

use std::borrow::Cow;
use std::fmt;

use brooklet_record::text::quote;

pub(crate) use self::cast::Type;
pub(crate) use self::decimal::{Decimal, Rounding};
pub(crate) use self::interval::Interval;
pub(crate) use self::json::{check_json, member};
pub(crate) use self::moment::{DAY, Moment, MomentKind, SECOND};
pub(crate) use self::order::Ordered;

#[derive(Clone, Debug, Default)]
pub(crate) enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    Integer(i128),
    Decimal(Decimal),
    Double(f64),
    Text(Cow<'a, str>),
    Moment(Moment),
    Interval(Interval),
    List(Vec<Value<'a>>),
    Struct(Vec<(Cow<'a, str>, Value<'a>)>),
}

/// The error says why the record fails.
pub(crate) type Outcome<'a> = Result<Value<'a>, String>;

impl<'a> Value<'a> {
    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    pub(crate) fn is_number(&self) -> bool {
        matches!(self, Value::Integer(_) | Value::Decimal(_) | Value::Double(_))
    }

    pub(crate) fn borrowed(&self) -> Value<'_> {
        match self {
            Value::Text(text) => Value::Text(Cow::Borrowed(text)),
            other => other.clone(),
        }
    }

    pub(crate) fn into_owned(self) -> Value<'static> {
        match self {
            Value::Null => Value::Null,
            Value::Bool(flag) => Value::Bool(flag),
            Value::Integer(number) => Value::Integer(number),
            Value::Decimal(number) => Value::Decimal(number),
            Value::Double(number) => Value::Double(number),
            Value::Text(text) => text.into_owned().into(),
            Value::Moment(moment) => Value::Moment(moment),
            Value::Interval(interval) => Value::Interval(interval),
            Value::List(items) => Value::List(items.into_iter().map(Value::into_owned).collect()),
            Value::Struct(fields) => Value::Struct(Vec::from_iter(
                fields.into_iter().map(|(name, it)| (name.into_owned().into(), it.into_owned())),
            )),
        }
    }

    /// About the bytes that it takes.
    pub(crate) fn size(&self) -> usize {
        const CELL: usize = size_of::<Value<'_>>();
        match self {
            Value::Text(text) => text.len(),
            Value::List(items) => items.iter().map(|item| CELL + item.size()).sum(),
            Value::Struct(fields) => {
                fields.iter().map(|(name, field)| CELL + name.len() + field.size()).sum()
            }
            _ => 0,
        }
    }

    /// How a message refers to it.
    pub(crate) fn describe(&self) -> String {
        match self {
            Value::Text(text) => format!("the text {}", quote(text.as_bytes())),
            Value::List(_) => "a list".into(),
            Value::Struct(_) => "an object".into(),
            scalar => scalar.to_string(),
        }
    }
}

/// As a cast to `VARCHAR` gives it. Lists and objects are JSON.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Null => f.write_str("NULL"),
            Value::Bool(flag) => flag.fmt(f),
            Value::Integer(number) => number.fmt(f),
            Value::Decimal(number) => number.fmt(f),
            Value::Double(number) => match format!("{number:?}").split_once('e') {
                Some((digits, power)) => write!(f, "{digits}e{:+03}", power.parse().unwrap_or(0)),
                None if number.is_nan() => f.write_str("nan"),
                None => write!(f, "{number:?}"),
            },
            Value::Text(text) => f.write_str(text),
            Value::Moment(moment) => moment.fmt(f),
            Value::Interval(interval) => interval.fmt(f),
            Value::List(_) | Value::Struct(_) => {
                let mut json = Vec::new();
                self.write_json(&mut json);
                f.write_str(&String::from_utf8_lossy(&json))
            }
        }
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Value::Text(text.into())
    }
}

impl From<&str> for Value<'_> {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// One without places is an integer.
impl From<Decimal> for Value<'_> {
    #[inline]
    fn from(number: Decimal) -> Self {
        if number.scale == 0 { Value::Integer(number.digits) } else { Value::Decimal(number) }
    }
}

impl From<i64> for Value<'_> {
    fn from(number: i64) -> Self {
        Value::Integer(number.into())
    }
}

impl From<usize> for Value<'_> {
    fn from(number: usize) -> Self {
        Value::Integer(number as i128)
    }
}

impl From<Option<bool>> for Value<'_> {
    fn from(truth: Option<bool>) -> Self {
        truth.map_or(Value::Null, Value::Bool)
    }
}
