//! The least or the greatest of values that may be numbers, numbers in quotes, or other text.
//!
//! Text compares as text, until the group has a number. Then it counts as the number that it
//! spells, or not at all. Keeping the best of each makes that the same in any order.

use std::cmp::Ordering;

use crate::value::{Decimal, Value};

/// Which value wins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Contest {
    pub(crate) wanted: Ordering,
    /// Its values are pairs: what is compared, and what is given.
    pub(crate) has_pairs: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Extreme<'a> {
    pub(super) plain: Value<'a>,
    /// The best text, and the best number that a text has spelt.
    pub(super) texts: Option<Box<[Value<'a>; 2]>>,
}

impl Contest {
    #[inline]
    fn rank<'v, 'a>(self, value: &'v Value<'a>) -> &'v Value<'a> {
        match value {
            Value::List(pair) if self.has_pairs => pair.first().unwrap_or(value),
            _ => value,
        }
    }

    /// A tie goes to the least pair, so that the order of the records does not matter.
    #[inline]
    fn offer<'a>(self, new: Value<'a>, best: &mut Value<'a>) {
        let wins = || match self.rank(&new).order(self.rank(best)) {
            Ordering::Equal => self.has_pairs && new.order(best).is_lt(),
            order => order == self.wanted,
        };
        if !new.is_null() && (best.is_null() || wins()) {
            *best = new;
        }
    }

    fn as_number<'a>(self, value: &Value<'a>) -> Option<Value<'a>> {
        let number =
            self.rank(value).number().ok().filter(|it| it.double().is_ok_and(f64::is_finite))?;
        match value {
            Value::List(pair) => Some(Value::List(vec![number, pair.last()?.clone()])),
            _ => Some(number),
        }
    }
}

impl<'a> Extreme<'a> {
    #[inline]
    pub(super) fn add(&mut self, contest: Contest, value: Value<'a>) {
        if !matches!(contest.rank(&value), Value::Text(_)) {
            return contest.offer(value, &mut self.plain);
        }
        let [text, spelt] = &mut **self.texts.get_or_insert_default();
        contest.offer(contest.as_number(&value).unwrap_or_default(), spelt);
        contest.offer(value, text);
    }

    #[inline(always)]
    pub(super) fn add_exact(&mut self, contest: Contest, number: Decimal) {
        if self.plain.exact().is_none_or(|best| number.compare(best) == contest.wanted) {
            contest.offer(number.into(), &mut self.plain);
        }
    }

    pub(super) fn merge(&mut self, contest: Contest, other: Extreme<'a>) {
        contest.offer(other.plain, &mut self.plain);
        if let Some(texts) = other.texts {
            let own = self.texts.get_or_insert_default().iter_mut();
            (*texts).into_iter().zip(own).for_each(|(new, best)| contest.offer(new, best));
        }
    }

    pub(super) fn result(mut self, contest: Contest) -> Value<'a> {
        let [text, spelt] = self.texts.map(|texts| *texts).unwrap_or_default();
        contest.offer(if self.plain.is_null() { text } else { spelt }, &mut self.plain);
        match self.plain {
            Value::List(mut pair) if contest.has_pairs => pair.pop().unwrap_or_default(),
            best => best,
        }
    }
}
