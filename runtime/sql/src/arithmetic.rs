//! `+`, `-`, `*`, `/`, `//` and `%`.

use crate::value::{DAY, Decimal, Interval, Moment, MomentKind, Outcome, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    DivideWhole,
    Remainder,
}

use Operator::{Add, Divide, DivideWhole, Multiply, Remainder, Subtract};

/// A number with more places than this was a double before it was written down. Where the result
/// of such numbers is too long for a decimal, it is a double again, and no overflow.
pub(crate) const EXACT_PLACES: u8 = 18;

impl Operator {
    /// Neither side is null.
    #[inline]
    pub(crate) fn apply(self, left: &Value<'_>, right: &Value<'_>) -> Outcome<'static> {
        let is_time = |value: &Value<'_>| matches!(value, Value::Moment(_) | Value::Interval(_));
        if is_time(left) || is_time(right) {
            return self.on_times(left, right);
        }
        match (left.number(), right.number()) {
            (Ok(left), Ok(right)) => self.on_numbers(&left, &right),
            // Dates and times are text in JSON.
            (Err(problem), _) | (_, Err(problem)) => {
                self.on_times(left, right).map_err(|_| problem)
            }
        }
    }

    fn sign(self) -> &'static str {
        ["+", "-", "*", "/", "//", "%"][self as usize]
    }

    fn on_numbers(self, left: &Value<'_>, right: &Value<'_>) -> Outcome<'static> {
        let fails = |why: &str| format!("{left} {} {right} {why}", self.sign());
        let exact = left.exact().zip(right.exact());
        let must_not_be_zero = self == DivideWhole || (self == Remainder && exact.is_some());
        if must_not_be_zero && right.double()? == 0.0 {
            return Err(fails("divides by zero"));
        }
        match (left, right, exact) {
            (Value::Integer(left), Value::Integer(right), _) if self != Divide => {
                return self
                    .on_integers(*left, *right)
                    .map(Value::Integer)
                    .ok_or_else(|| fails("overflows"));
            }
            (_, _, Some((left, right))) if !matches!(self, Divide | DivideWhole) => {
                let places = if self == Multiply {
                    left.scale + right.scale
                } else {
                    left.scale.max(right.scale)
                };
                let digits = match self {
                    Multiply => left.digits.checked_mul(right.digits),
                    _ => left
                        .aligned(right)
                        .and_then(|(left, right, _)| self.on_integers(left, right)),
                };
                match digits.and_then(|digits| Decimal::new(digits, places)) {
                    Some(result) => return Ok(Value::Decimal(result)),
                    None if places <= EXACT_PLACES => return Err(fails("overflows")),
                    None => {}
                }
            }
            _ => {}
        }
        let (left, right) = (left.double()?, right.double()?);
        Ok(Value::Double(match self {
            Add => left + right,
            Subtract => left - right,
            Multiply => left * right,
            Divide | DivideWhole => left / right,
            Remainder => left % right,
        }))
    }

    fn on_integers(self, left: i128, right: i128) -> Option<i128> {
        match self {
            Add => left.checked_add(right),
            Subtract => left.checked_sub(right),
            Multiply => left.checked_mul(right),
            Divide | DivideWhole => left.checked_div(right),
            Remainder => left.checked_rem(right),
        }
    }

    fn on_times(self, left: &Value<'_>, right: &Value<'_>) -> Outcome<'static> {
        let sign = if self == Subtract { -1 } else { 1 };
        let refusal = || {
            Err(format!("{} {} {} has no meaning", left.describe(), self.sign(), right.describe()))
        };
        Ok(match (self, left, right) {
            (Multiply, Value::Interval(interval), count)
            | (Multiply, count, Value::Interval(interval)) => {
                Value::Interval(interval.times(count.whole()?)?)
            }
            (Multiply | Divide | DivideWhole | Remainder, ..) => return refusal(),
            (_, Value::Interval(left), Value::Interval(right)) => {
                Value::Interval(left.plus(right.times(sign)?)?)
            }
            (_, time, Value::Interval(interval)) | (Add, Value::Interval(interval), time) => {
                Value::Moment(interval.times(sign)?.after(time.moment()?)?)
            }
            (_, date, Value::Integer(days)) | (Add, Value::Integer(days), date) => {
                match date.moment()? {
                    Moment { micros, kind: kind @ MomentKind::Date } => {
                        let shift = days.saturating_mul((sign * DAY).into());
                        Value::Moment(Moment::new(shift.saturating_add(micros.into()), kind)?)
                    }
                    _ => return refusal(),
                }
            }
            (Subtract, ..) => {
                let (later, earlier) = (left.moment()?, right.moment()?);
                let between = Interval::between(earlier, later);
                match [later.kind, earlier.kind] == [MomentKind::Date; 2] {
                    true => Value::Integer(between.days.into()),
                    false => Value::Interval(between),
                }
            }
            _ => return refusal(),
        })
    }
}
