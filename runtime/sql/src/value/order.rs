//! Comparing values.

use std::cmp::Ordering;

use super::Value;

/// A value as the key of a map.
#[derive(Clone, Debug)]
pub(crate) struct Ordered<'a>(pub(crate) Value<'a>);

/// NaN is above all, and the two zeros are equal.
fn compare_doubles(one: f64, other: f64) -> Ordering {
    one.partial_cmp(&other).unwrap_or_else(|| one.is_nan().cmp(&other.is_nan()))
}

impl Value<'_> {
    /// Values of one kind compare without a cast.
    #[inline]
    pub(super) fn kind(&self) -> u8 {
        match self {
            Value::Bool(_) => 0,
            Value::Integer(_) | Value::Decimal(_) | Value::Double(_) => 1,
            Value::Moment(_) => 2,
            Value::Interval(_) => 3,
            Value::Text(_) => 4,
            Value::List(_) => 5,
            Value::Struct(_) => 6,
            Value::Null => 7,
        }
    }

    /// As `<` does: it casts one side where the kinds differ. Neither is null.
    #[inline]
    pub(crate) fn compare(&self, other: &Value<'_>) -> Result<Ordering, String> {
        use Value::{Bool, Double, Interval, Moment, Text};
        Ok(match (self, other) {
            (Double(_), _) | (_, Double(_)) => compare_doubles(self.double()?, other.double()?),
            _ if self.kind() == other.kind() => self.order(other),
            (Moment(_), _) | (_, Moment(_)) => self.moment()?.micros.cmp(&other.moment()?.micros),
            (Interval(_), _) | (_, Interval(_)) => {
                self.interval()?.length().cmp(&other.interval()?.length())
            }
            (Bool(_), Text(_)) | (Text(_), Bool(_)) => self.boolean()?.cmp(&other.boolean()?),
            _ if self.is_number() || other.is_number() => {
                self.number()?.compare(&other.number()?)?
            }
            _ => {
                return Err(format!(
                    "{} cannot be compared with {}",
                    self.describe(),
                    other.describe()
                ));
            }
        })
    }

    /// One order for all values, with no cast. Nulls come last.
    pub(crate) fn order(&self, other: &Value<'_>) -> Ordering {
        if let Some((own, others)) = self.exact().zip(other.exact()) {
            return own.compare(others);
        }
        match (self, other) {
            (Value::Bool(own), Value::Bool(others)) => own.cmp(others),
            (Value::Text(own), Value::Text(others)) => own.cmp(others),
            (Value::Moment(own), Value::Moment(others)) => own.micros.cmp(&others.micros),
            (Value::Interval(own), Value::Interval(others)) => own.length().cmp(&others.length()),
            (Value::Double(own), Value::Double(others)) => compare_doubles(*own, *others),
            (Value::Double(own), exact) if exact.is_number() => order_double(*own, exact),
            (exact, Value::Double(others)) if exact.is_number() => {
                order_double(*others, exact).reverse()
            }
            (Value::List(own), Value::List(others)) => {
                let mut orders = own.iter().zip(others).map(|(own, other)| own.order(other));
                orders.find(|order| order.is_ne()).unwrap_or(own.len().cmp(&others.len()))
            }
            (Value::Struct(own), Value::Struct(others)) => {
                let (own, others) = (by_name(own), by_name(others));
                let mut orders = own
                    .iter()
                    .zip(&others)
                    .map(|(a, b)| a.0.cmp(&b.0).then_with(|| a.1.order(&b.1)));
                orders.find(|order| order.is_ne()).unwrap_or(own.len().cmp(&others.len()))
            }
            _ => self.kind().cmp(&other.kind()),
        }
    }
}

pub(super) fn by_name<N: Ord, T>(fields: &[(N, T)]) -> Vec<&(N, T)> {
    let mut sorted = Vec::from_iter(fields);
    sorted.sort_by_key(|(name, _)| name);
    sorted
}

/// Many exact numbers round to one double. It stands among them as its shortest spelling.
fn order_double(double: f64, exact: &Value<'_>) -> Ordering {
    compare_doubles(double, exact.double().unwrap_or_default()).then_with(|| {
        let spelt =
            Value::of_number(double.to_string().as_bytes()).filter(|it| it.exact().is_some());
        spelt.map_or(Ordering::Greater, |spelt| spelt.order(exact))
    })
}

impl Ord for Ordered<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.order(&other.0)
    }
}

impl PartialOrd for Ordered<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ordered<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ordered<'_> {}
