//! Numbers among which integers are exact, whatever their size.

use std::cmp::Ordering;
use std::fmt;

use brooklet_json::Decimal;
use brooklet_sdk::prelude::*;
use serde::de::{self, Deserializer, Visitor};
use serde::ser::Serializer;

/// From here on, floats are integers with gaps between them.
const GAPS_BEGIN: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

#[derive(Clone, Debug)]
pub(crate) enum Number {
    Integer(i128),
    /// The digits of an integer that is past 128 bits.
    Huge(String),
    Float(f64),
}

impl Default for Number {
    fn default() -> Number {
        Number::Integer(0)
    }
}

impl Number {
    #[inline]
    pub(crate) fn parse(text: &str) -> Option<Number> {
        let text = text.trim_ascii();
        if let Ok(integer) = text.parse::<i64>() {
            return Some(Number::Integer(integer.into()));
        }
        let float = text.parse().ok().filter(|float: &f64| float.is_finite())?;
        let is_spelled_out = float.abs() >= GAPS_BEGIN && !text.contains(['e', 'E']);
        let exact = is_spelled_out.then(|| Decimal::parse(text)).flatten();
        Some(match exact.filter(Decimal::is_integer).map(|integer| integer.to_string()) {
            Some(digits) => digits.parse().map_or(Number::Huge(digits), Number::Integer),
            None => Number::Float(float),
        })
    }

    pub(crate) fn to_float(&self) -> f64 {
        match self {
            Number::Integer(integer) => *integer as f64,
            Number::Huge(digits) => digits.parse().unwrap_or_default(),
            Number::Float(float) => *float,
        }
    }

    /// Exact, unless one of them is a float.
    #[inline]
    pub(crate) fn plus(&self, other: &Number) -> Result<Number> {
        let sum = match (self, other) {
            (Number::Huge(_), _) | (_, Number::Huge(_)) => None,
            (Number::Integer(one), Number::Integer(other)) => {
                one.checked_add(*other).map(Number::Integer)
            }
            _ => Some(self.to_float() + other.to_float())
                .filter(|sum| sum.is_finite())
                .map(Number::Float),
        };
        Ok(sum.ok_or(
            "the sum is too large: past 38 digits for integers, or else past a 64-bit float",
        )?)
    }

    #[inline]
    pub(crate) fn compare(&self, other: &Number) -> Ordering {
        if let (Number::Integer(one), Number::Integer(other)) = (self, other) {
            return one.cmp(other);
        }
        let float = self.to_float();
        match float.partial_cmp(&other.to_float()).unwrap_or(Ordering::Equal) {
            Ordering::Equal if float.abs() >= GAPS_BEGIN => self.exact().cmp(&other.exact()),
            order => order,
        }
    }

    fn exact(&self) -> Option<Decimal> {
        match self {
            Number::Integer(integer) => Decimal::parse(&integer.to_string()),
            Number::Huge(digits) => Decimal::parse(digits),
            Number::Float(float) => Decimal::parse(&format!("{float:.0}")),
        }
    }
}

/// MessagePack has no integers past 64 bits, so in state those are text.
impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Number::Integer(integer) => match i64::try_from(*integer) {
                Ok(small) => serializer.serialize_i64(small),
                Err(_) if serializer.is_human_readable() => serializer.serialize_i128(*integer),
                Err(_) => serializer.collect_str(integer),
            },
            Number::Huge(digits) => serializer.serialize_str(digits),
            Number::Float(float) => serializer.serialize_f64(*float),
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Number, D::Error> {
        deserializer.deserialize_any(NumberVisitor)
    }
}

struct NumberVisitor;

impl Visitor<'_> for NumberVisitor {
    type Value = Number;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_i64<E>(self, integer: i64) -> Result<Number, E> {
        Ok(Number::Integer(integer.into()))
    }

    fn visit_u64<E>(self, integer: u64) -> Result<Number, E> {
        Ok(Number::Integer(integer.into()))
    }

    fn visit_f64<E>(self, float: f64) -> Result<Number, E> {
        Ok(Number::Float(float))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Number, E> {
        Number::parse(text).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_that_round_to_one_float_keep_their_order() {
        let huge = "1".repeat(60);
        let ascending = [
            "-9007199254740993",
            "-9.007199254740992e15",
            "0.1",
            "9.007199254740992e15",
            "9007199254740993.0",
            "450000000000000000001",
            "450000000000000000002",
            &format!("{huge}1"),
            &format!("{huge}2"),
        ];
        let numbers = ascending.map(|text| Number::parse(text).unwrap());
        assert!(numbers.is_sorted_by(|a, b| a.compare(b).is_lt() && b.compare(a).is_gt()));
    }

    #[test]
    fn words_are_no_numbers() {
        for text in ["", "NaN", "inf", "-Infinity", "1e999", "0x10", "1,5"] {
            assert!(Number::parse(text).is_none(), "{text}");
        }
    }
}
