//! A value as another type: where an operation needs one, or by `CAST`.

use std::borrow::Cow;

use brooklet_json::Json;
use brooklet_record::fields::Written;
use brooklet_record::time::EPOCH_SECONDS;

use super::decimal::MOST_DIGITS;
use super::{Decimal, Interval, Moment, MomentKind, Outcome, Rounding, Value, check_json};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Type {
    Boolean,
    Integer { least: i128, most: i128 },
    Decimal { precision: u8, scale: u8 },
    Double,
    Text,
    Moment(MomentKind),
    Interval,
    Json,
}

const fn signed(bits: u32) -> Type {
    Type::Integer { least: i128::MIN >> (128 - bits), most: i128::MAX >> (128 - bits) }
}

const fn unsigned(bits: u32) -> Type {
    Type::Integer { least: 0, most: (1 << bits) - 1 }
}

impl Type {
    pub(crate) const NAMED: &[(&str, Type)] = &[
        ("BOOLEAN", Type::Boolean),
        ("BOOL", Type::Boolean),
        ("TINYINT", signed(8)),
        ("SMALLINT", signed(16)),
        ("INTEGER", signed(32)),
        ("INT", signed(32)),
        ("BIGINT", signed(64)),
        ("HUGEINT", signed(128)),
        ("UTINYINT", unsigned(8)),
        ("USMALLINT", unsigned(16)),
        ("UINTEGER", unsigned(32)),
        ("UBIGINT", unsigned(64)),
        ("DECIMAL", Type::Decimal { precision: 18, scale: 3 }),
        ("NUMERIC", Type::Decimal { precision: 18, scale: 3 }),
        ("DOUBLE", Type::Double),
        ("DOUBLE PRECISION", Type::Double),
        ("VARCHAR", Type::Text),
        ("TEXT", Type::Text),
        ("STRING", Type::Text),
        ("DATE", Type::Moment(MomentKind::Date)),
        ("TIMESTAMP", Type::Moment(MomentKind::Local)),
        ("TIMESTAMPTZ", Type::Moment(MomentKind::Instant)),
        ("TIMESTAMP WITH TIME ZONE", Type::Moment(MomentKind::Instant)),
        ("INTERVAL", Type::Interval),
        ("JSON", Type::Json),
    ];

    pub(crate) fn decimal(precision: u64, scale: i64) -> Option<Type> {
        let (precision, scale) = (precision.try_into().ok()?, scale.try_into().ok()?);
        ((1..=MOST_DIGITS).contains(&precision) && scale <= precision)
            .then_some(Type::Decimal { precision, scale })
    }
}

/// None of these is given a null.
impl<'a> Value<'a> {
    pub(crate) fn is_no<T>(&self, what: &str) -> Result<T, String> {
        Err(format!("{} is not {what}", self.describe()))
    }

    /// An integer, a decimal or a double.
    #[inline]
    pub(crate) fn number(&self) -> Outcome<'static> {
        match self {
            Value::Integer(number) => Ok(Value::Integer(*number)),
            Value::Decimal(number) => Ok(Value::Decimal(*number)),
            Value::Double(number) => Ok(Value::Double(*number)),
            Value::Bool(flag) => Ok(Value::Integer((*flag).into())),
            Value::Text(text) => Value::of_number(text.trim_ascii().as_bytes())
                .map_or_else(|| self.is_no("a number"), Ok),
            _ => self.is_no("a number"),
        }
    }

    /// None for all but integers and decimals.
    #[inline]
    pub(crate) fn exact(&self) -> Option<Decimal> {
        match self {
            Value::Integer(digits) => Some(Decimal { digits: *digits, scale: 0 }),
            Value::Decimal(number) => Some(*number),
            _ => None,
        }
    }

    pub(crate) fn double(&self) -> Result<f64, String> {
        Ok(match self.number()? {
            Value::Double(number) => number,
            exact => exact.exact().unwrap_or_default().to_double(),
        })
    }

    /// A position or a count.
    pub(crate) fn whole(&self) -> Result<i64, String> {
        let number = self.double()?;
        match self.number()? {
            Value::Integer(whole) => whole.try_into().or_else(|_| self.is_no("a BIGINT")),
            _ if number.fract() == 0.0 && number.abs() < 9e15 => Ok(number as i64),
            _ => self.is_no("a whole number"),
        }
    }

    pub(crate) fn boolean(&self) -> Result<bool, String> {
        let is_among =
            |text: &str, words: [&str; 5]| words.iter().any(|it| text.eq_ignore_ascii_case(it));
        match self {
            Value::Bool(flag) => Ok(*flag),
            Value::Text(text) if is_among(text, ["true", "t", "yes", "y", "1"]) => Ok(true),
            Value::Text(text) if is_among(text, ["false", "f", "no", "n", "0"]) => Ok(false),
            number if number.is_number() => Ok(number.double()? != 0.0),
            _ => self.is_no("true or false"),
        }
    }

    pub(crate) fn text(&self) -> Cow<'_, str> {
        match self {
            Value::Text(text) => Cow::Borrowed(text),
            other => other.to_string().into(),
        }
    }

    pub(crate) fn list(&self) -> Result<&[Value<'a>], String> {
        match self {
            Value::List(items) => Ok(items),
            _ => self.is_no("a list"),
        }
    }

    pub(crate) fn interval(&self) -> Result<Interval, String> {
        match self {
            Value::Interval(interval) => Ok(*interval),
            Value::Text(text) => Interval::parse(text),
            _ => self.is_no("an interval"),
        }
    }

    /// Of the kind that it looks like. An integer is epoch milliseconds.
    pub(crate) fn moment(&self) -> Result<Moment, String> {
        self.moment_as(None)
    }

    fn moment_as(&self, kind: Option<MomentKind>) -> Result<Moment, String> {
        let moment = match self {
            Value::Moment(moment) => *moment,
            Value::Integer(seconds) if EPOCH_SECONDS.contains(seconds) => {
                return Err(format!(
                    "{seconds} looks like epoch seconds; read it with to_timestamp"
                ));
            }
            Value::Integer(millis) => {
                Moment::new(millis.saturating_mul(1000), MomentKind::Instant)?
            }
            Value::Text(text) => {
                match (text.trim_ascii().parse(), Written::read(text.trim_ascii())) {
                    (_, Some(written)) => {
                        let is_placed = written.offset.is_some() || written.zone.is_some();
                        let own = match text.contains(':') {
                            _ if is_placed => MomentKind::Instant,
                            false if written.local.time() == jiff::civil::Time::MIN => {
                                MomentKind::Date
                            }
                            _ => MomentKind::Local,
                        };
                        Moment::of_written(written, kind.unwrap_or(own))?
                    }
                    (Ok(millis @ 100_000_000_000..), _) => Value::Integer(millis).moment()?,
                    _ => return self.is_no("a time"),
                }
            }
            _ => return self.is_no("a time"),
        };
        Ok(moment.to(kind.unwrap_or(moment.kind)))
    }

    pub(crate) fn cast(self, to: Type) -> Outcome<'a> {
        Ok(match to {
            Type::Boolean => Value::Bool(self.boolean()?),
            Type::Integer { least, most } => match self.nearest_integer()? {
                Some(whole) if (least..=most).contains(&whole) => Value::Integer(whole),
                _ => return self.is_no(&format!("between {least} and {most}")),
            },
            Type::Decimal { precision, scale } => match self.nearest_decimal(scale)? {
                Some(number) if number.has_at_most(precision) => Value::Decimal(number),
                _ => return self.is_no(&format!("within DECIMAL({precision},{scale})")),
            },
            Type::Double => Value::Double(self.double()?),
            Type::Text if matches!(self, Value::Text(_)) => self,
            Type::Text => self.to_string().into(),
            Type::Moment(kind) => Value::Moment(self.moment_as(Some(kind))?),
            Type::Interval => Value::Interval(self.interval()?),
            Type::Json => match &self {
                Value::Text(text) => {
                    check_json(text.as_bytes())?;
                    let json = Json::parse(text.as_bytes()).map_err(|error| error.to_string())?;
                    Value::of_json(json)?.into_owned()
                }
                _ => self,
            },
        })
    }

    /// A double's half goes to the even neighbour, and any other away from zero.
    fn nearest_integer(&self) -> Result<Option<i128>, String> {
        Ok(match (self, self.number()?) {
            (Value::Double(number), _) => integer_of(number.round_ties_even()),
            (_, Value::Double(number)) => integer_of(number.round()),
            (_, exact) => {
                exact.exact().and_then(|it| it.rounded(0, Rounding::Nearest)).map(|it| it.digits)
            }
        })
    }

    fn nearest_decimal(&self, scale: u8) -> Result<Option<Decimal>, String> {
        Ok(match self.number()? {
            Value::Double(number) => integer_of((number * 10f64.powi(scale.into())).round())
                .and_then(|digits| Decimal::new(digits, scale)),
            exact => exact.exact().and_then(|number| number.with_scale(scale)),
        })
    }
}

fn integer_of(whole: f64) -> Option<i128> {
    (whole.abs() < i128::MAX as f64).then_some(whole as i128)
}
