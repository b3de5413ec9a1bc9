//! States as MessagePack. This is a stored format.
//!
//! A value that MessagePack has no type for is a map of one entry, whose key says what it is.
//! `{"e-2": 1230}` is the decimal 12.30.

use std::borrow::Cow;

use brooklet_record::limits::SQL_NESTING;
use datasketches::ddsketch::{DdSketch, StoreKind};
use datasketches::hll::HllSketch;
use rmp::encode::ByteBuf;
use rmp::{Marker, decode, encode};

use super::exact_sum::{Expansion, Spread, Sum};
use super::extreme::Extreme;
use super::state::State;
use crate::value::{Decimal, Interval, Moment, MomentKind, Ordered, Value};

const MOMENTS: [(&str, MomentKind); 3] = [
    ("date", MomentKind::Date),
    ("timestamp", MomentKind::Local),
    ("timestamptz", MomentKind::Instant),
];

pub(super) struct Writer(pub(super) ByteBuf);

/// Writing to memory cannot fail.
impl Writer {
    pub(super) fn map(&mut self, entries: usize) -> &mut Self {
        let _ = encode::write_map_len(&mut self.0, entries as u32);
        self
    }

    fn array(&mut self, items: usize) -> &mut Self {
        let _ = encode::write_array_len(&mut self.0, items as u32);
        self
    }

    pub(super) fn text(&mut self, text: &str) -> &mut Self {
        let _ = encode::write_str(&mut self.0, text);
        self
    }

    /// One beyond 64 bits is text.
    fn integer(&mut self, number: impl Into<i128>) -> &mut Self {
        let number = number.into();
        match number.try_into() {
            Ok(short) => _ = encode::write_sint(&mut self.0, short),
            Err(_) => _ = self.text(itoa::Buffer::new().format(number)),
        }
        self
    }

    fn decimal(&mut self, Decimal { digits, scale }: Decimal) -> &mut Self {
        let mut buffer = itoa::Buffer::new();
        let scale = buffer.format(scale);
        let _ = encode::write_str_len(&mut self.map(1).0, 2 + scale.len() as u32);
        ["e-", scale]
            .iter()
            .for_each(|part| self.0.as_mut_vec().extend_from_slice(part.as_bytes()));
        self.integer(digits)
    }

    fn expansion(&mut self, Expansion(parts): &Expansion) -> &mut Self {
        parts.iter().fold(self.array(parts.len()), |out, part| out.value(&Value::Double(*part)))
    }

    fn value(&mut self, value: &Value<'_>) -> &mut Self {
        match value {
            Value::Null => _ = encode::write_nil(&mut self.0),
            Value::Bool(flag) => _ = encode::write_bool(&mut self.0, *flag),
            Value::Integer(short) if i64::try_from(*short).is_ok() => _ = self.integer(*short),
            Value::Integer(long) => _ = self.map(1).text("integer").integer(*long),
            Value::Decimal(number) => _ = self.decimal(*number),
            Value::Double(number) => _ = encode::write_f64(&mut self.0, *number),
            Value::Text(text) => _ = self.text(text),
            Value::Moment(Moment { micros, kind }) => {
                _ = self.map(1).text(MOMENTS[*kind as usize].0).integer(*micros)
            }
            Value::Interval(Interval { months, days, micros }) => {
                self.map(1)
                    .text("interval")
                    .array(3)
                    .integer(*months)
                    .integer(*days)
                    .integer(*micros);
            }
            Value::List(items) => _ = items.iter().fold(self.array(items.len()), Writer::value),
            Value::Struct(fields) => {
                let out = self.map(1).text("object").map(fields.len());
                fields.iter().fold(out, |out, (name, field)| out.text(name).value(field));
            }
        }
        self
    }

    pub(super) fn state(&mut self, state: &State<'_>) -> Result<(), String> {
        match state {
            State::Count(count) => _ = self.integer(*count),
            State::Sum(Sum { count, exact, doubles: 0, inexact }) if inexact.0.is_empty() => {
                self.array(2).integer(*count).decimal(*exact);
            }
            State::Sum(Sum { count, exact, doubles, inexact }) => {
                self.array(4).integer(*count).decimal(*exact).integer(*doubles).expansion(inexact);
            }
            State::Spread(Spread { count, sum, squares }) => {
                self.array(3).integer(*count).expansion(sum).expansion(squares);
            }
            State::First(only) | State::Extreme(Extreme { plain: only, texts: None }) => {
                _ = self.value(only)
            }
            State::Extreme(Extreme { plain, texts: Some(texts) }) => {
                self.map(3).text("plain").value(plain);
                self.text("text").value(&texts[0]).text("spelt").value(&texts[1]);
            }
            State::Values(values) => {
                let out = self.array(values.len());
                values
                    .iter()
                    .fold(out, |out, (value, times)| out.array(2).value(&value.0).integer(*times));
            }
            State::Distinct(sketch) => _ = encode::write_bin(&mut self.0, &sketch.serialize()),
            // The library's own format for these is not yet fixed.
            State::Quantiles(sketch) => {
                let bytes = sketch.serialize_compat().map_err(|error| error.to_string())?;
                let _ = encode::write_bin(&mut self.0, &bytes);
            }
        }
        Ok(())
    }
}

/// Each gives none for bytes that no [`Writer`] wrote.
pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    pub(super) fn map(&mut self) -> Option<u32> {
        decode::read_map_len(&mut self.0).ok()
    }

    fn array(&mut self) -> Option<u32> {
        decode::read_array_len(&mut self.0).ok()
    }

    pub(super) fn name(&mut self) -> Option<&'a [u8]> {
        let length = decode::read_str_len(&mut self.0).ok()?;
        self.0.split_off(..length as usize)
    }

    fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.name()?).ok()
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = decode::read_bin_len(&mut self.0).ok()?;
        self.0.split_off(..length as usize)
    }

    fn short(&mut self) -> Option<i64> {
        decode::read_int(&mut self.0).ok()
    }

    fn integer(&mut self) -> Option<i128> {
        match Marker::from_u8(*self.0.first()?) {
            Marker::FixStr(_) | Marker::Str8 => self.text()?.parse().ok(),
            _ => self.short().map(i128::from),
        }
    }

    fn expansion(&mut self) -> Option<Expansion> {
        (0..self.array()?)
            .map(|_| decode::read_f64(&mut self.0).ok())
            .collect::<Option<_>>()
            .map(Expansion)
    }

    pub(super) fn skip(&mut self) -> Option<()> {
        rmpv::decode::read_value_ref(&mut self.0).ok().map(drop)
    }

    fn value(&mut self, depth: usize) -> Option<Value<'a>> {
        Some(match Marker::from_u8(*self.0.first()?) {
            _ if depth > 100 + SQL_NESTING.get() => return None,
            Marker::Null => decode::read_nil(&mut self.0).map(|()| Value::Null).ok()?,
            Marker::True | Marker::False => Value::Bool(decode::read_bool(&mut self.0).ok()?),
            Marker::F64 => Value::Double(decode::read_f64(&mut self.0).ok()?),
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
                Value::Text(self.text()?.into())
            }
            Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => Value::List(
                (0..self.array()?).map(|_| self.value(depth + 1)).collect::<Option<_>>()?,
            ),
            Marker::FixMap(1) => self.map().and_then(|_| self.tagged(depth))?,
            _ => self.short()?.into(),
        })
    }

    fn tagged(&mut self, depth: usize) -> Option<Value<'a>> {
        Some(match self.name()? {
            [b'e', b'-', scale @ ..] => {
                let scale = scale.iter().try_fold(0u8, |it, digit| {
                    it.checked_mul(10)?.checked_add(digit.checked_sub(b'0')?)
                })?;
                Value::Decimal(Decimal { digits: self.integer()?, ..Decimal::new(0, scale)? })
            }
            b"integer" => Value::Integer(self.integer()?),
            b"interval" => {
                let (_, months, days) =
                    (self.array()?, self.short()?.try_into().ok()?, self.short()?.try_into().ok()?);
                Value::Interval(Interval { months, days, micros: self.short()? })
            }
            b"object" => {
                let fields = (0..self.map()?)
                    .map(|_| Some((Cow::Borrowed(self.text()?), self.value(depth + 1)?)));
                Value::Struct(fields.collect::<Option<_>>()?)
            }
            tag => {
                let (_, kind) = MOMENTS.iter().find(|(name, _)| name.as_bytes() == tag)?;
                Value::Moment(Moment::new(self.integer()?, *kind).ok()?)
            }
        })
    }

    /// One of the same kind as `empty`.
    pub(super) fn state(&mut self, empty: &State<'_>) -> Option<State<'a>> {
        Some(match empty {
            State::Count(_) => State::Count(self.short()?),
            State::Sum(_) => {
                let (parts, count, exact) = (self.array()?, self.short()?, self.value(0)?.exact()?);
                let (doubles, inexact) =
                    if parts > 2 { (self.short()?, self.expansion()?) } else { Default::default() };
                State::Sum(Sum { count, exact, doubles, inexact })
            }
            State::Spread(_) => {
                self.array()?;
                State::Spread(Spread {
                    count: self.short()?,
                    sum: self.expansion()?,
                    squares: self.expansion()?,
                })
            }
            State::First(_) => State::First(self.value(0)?),
            State::Extreme(_) if Marker::from_u8(*self.0.first()?) == Marker::FixMap(3) => {
                self.map()?;
                let mut part = || self.name().and_then(|_| self.value(0));
                State::Extreme(Extreme { plain: part()?, texts: Some([part()?, part()?].into()) })
            }
            State::Extreme(_) => State::Extreme(Extreme { plain: self.value(0)?, texts: None }),
            State::Values(_) => {
                let values = (0..self.array()?).map(|_| {
                    self.array().and_then(|_| Some((Ordered(self.value(0)?), self.short()?)))
                });
                State::Values(values.collect::<Option<_>>()?)
            }
            State::Distinct(_) => {
                State::Distinct(HllSketch::deserialize(self.bytes()?).ok()?.into())
            }
            State::Quantiles(_) => State::Quantiles(
                DdSketch::deserialize_compat(self.bytes()?, StoreKind::Sparse).ok()?.into(),
            ),
        })
    }
}
