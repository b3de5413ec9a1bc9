//! Sums that lose nothing, so that a row can be taken back out and the order does not matter.

use crate::arithmetic::EXACT_PLACES;
use crate::value::{Decimal, Value};

/// Doubles whose bits do not overlap, smallest first, and whose exact sum is its value. This is
/// Shewchuk's expansion.
#[derive(Clone, Debug, Default)]
pub(super) struct Expansion(pub(super) Vec<f64>);

impl Expansion {
    pub(super) fn add(&mut self, mut carried: f64) {
        self.0.retain_mut(|part| {
            let sum = carried + *part;
            let taken = sum - carried;
            *part = (carried - (sum - taken)) + (*part - taken);
            carried = sum;
            *part != 0.0
        });
        self.0.extend((carried != 0.0).then_some(carried));
    }

    fn add_product(&mut self, one: f64, other: f64) {
        let product = one * other;
        self.add(product);
        self.add(one.mul_add(other, -product));
    }

    fn merge(&mut self, other: &Expansion) {
        other.0.iter().for_each(|part| self.add(*part));
    }

    fn value(&self) -> f64 {
        self.0.iter().fold(0.0, |sum, part| sum + part)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Sum {
    pub(super) count: i64,
    /// Of the integers and decimals.
    pub(super) exact: Decimal,
    pub(super) doubles: i64,
    pub(super) inexact: Expansion,
}

impl Sum {
    /// The exact part with `more`. None if that must go among the doubles.
    #[inline]
    fn with(&self, more: Decimal, sign: i64) -> Result<Option<Decimal>, String> {
        let sum = self.exact.aligned(more).and_then(|(own, more, scale)| {
            let digits = if sign < 0 { own.checked_sub(more) } else { own.checked_add(more) }?;
            if scale == 0 { Some(Decimal { digits, scale }) } else { Decimal::new(digits, scale) }
        });
        match sum {
            None if self.exact.scale.max(more.scale) <= EXACT_PLACES => {
                Err("the sum overflows".into())
            }
            sum => Ok(sum),
        }
    }

    #[inline]
    pub(super) fn check(&self, number: &Value<'_>, sign: i64) -> Result<(), String> {
        number.exact().map_or(Ok(()), |exact| self.with(exact, sign).map(drop))
    }

    #[inline]
    pub(super) fn add(&mut self, number: &Value<'_>, sign: i64) {
        self.count += sign;
        match number.exact().and_then(|exact| self.with(exact, sign).ok()?) {
            _ if self.count == 0 => *self = Sum::default(),
            Some(sum) => self.exact = sum,
            None => {
                self.doubles += if number.exact().is_none() { sign } else { 0 };
                self.inexact.add(number.double().unwrap_or_default() * sign as f64);
            }
        }
    }

    /// Whether [`Self::add_short`] can take a number of up to 19 digits.
    #[inline(always)]
    pub(super) fn has_room_for(&self, short: Decimal) -> bool {
        (short.scale..=EXACT_PLACES).contains(&self.exact.scale) && self.exact.has_at_most(37)
    }

    #[inline(always)]
    pub(super) fn add_short(&mut self, short: Decimal) {
        self.count += 1;
        self.exact.digits += self.exact.aligned(short).map_or(0, |(_, more, _)| more);
    }

    pub(super) fn merge(&mut self, other: &Sum) -> Result<(), String> {
        match self.with(other.exact, 1)? {
            Some(sum) => self.exact = sum,
            None => self.inexact.add(other.exact.to_double()),
        }
        (self.count, self.doubles) = (self.count + other.count, self.doubles + other.doubles);
        self.inexact.merge(&other.inexact);
        Ok(())
    }

    pub(super) fn total(&self) -> Value<'static> {
        match self.exact {
            _ if self.count == 0 => Value::Null,
            exact if self.doubles != 0 || !self.inexact.0.is_empty() => {
                let mut all = self.inexact.clone();
                all.add(exact.to_double());
                Value::Double(all.value())
            }
            exact => exact.into(),
        }
    }
}

/// What a standard deviation needs.
#[derive(Clone, Debug, Default)]
pub(super) struct Spread {
    pub(super) count: i64,
    pub(super) sum: Expansion,
    pub(super) squares: Expansion,
}

impl Spread {
    pub(super) fn add(&mut self, number: f64, sign: i64) {
        self.count += sign;
        self.sum.add(number * sign as f64);
        self.squares.add_product(number * sign as f64, number);
    }

    pub(super) fn merge(&mut self, other: &Spread) {
        self.count += other.count;
        self.sum.merge(&other.sum);
        self.squares.merge(&other.squares);
    }

    /// The two terms nearly cancel where the numbers lie close together. That is harmless here.
    pub(super) fn sample_deviation(&self) -> Option<f64> {
        let (count, mut difference) = (self.count as f64, Expansion::default());
        self.squares.0.iter().for_each(|square| difference.add_product(count, *square));
        for one in &self.sum.0 {
            self.sum.0.iter().for_each(|other| difference.add_product(-one, *other));
        }
        (self.count > 1).then(|| (difference.value().max(0.0) / (count * (count - 1.0))).sqrt())
    }
}
