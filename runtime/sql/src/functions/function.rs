//! What all scalar functions have in common.

use std::ops::RangeInclusive;

use crate::scope::Budget;
use crate::value::{Outcome, Value};

type Body = fn(&[Value<'_>], &Budget) -> Outcome<'static>;
type Check = fn(&str) -> Result<(), String>;

pub(super) const MANY: usize = usize::MAX;

#[derive(Debug)]
pub(crate) struct Function {
    pub(crate) names: &'static [&'static str],
    pub(crate) arguments: RangeInclusive<usize>,
    /// An argument that is mostly a literal, and what can then be said of it beforehand.
    pub(crate) check: Option<(usize, Check)>,
    /// Otherwise a null argument makes it null.
    takes_nulls: bool,
    body: Body,
}

pub(super) const fn function(
    names: &'static [&'static str],
    arguments: RangeInclusive<usize>,
    body: Body,
) -> Function {
    Function { names, arguments, check: None, takes_nulls: false, body }
}

impl Function {
    pub(super) const fn with_nulls(self) -> Function {
        Function { takes_nulls: true, ..self }
    }

    pub(super) const fn checking(self, argument: usize, check: Check) -> Function {
        Function { check: Some((argument, check)), ..self }
    }

    pub(crate) fn call(&self, arguments: &[Value<'_>], budget: &Budget) -> Outcome<'static> {
        if !self.takes_nulls && arguments.iter().any(Value::is_null) {
            return Ok(Value::Null);
        }
        let result =
            (self.body)(arguments, budget).and_then(|it| budget.spend(it.size()).map(|()| it));
        result.map_err(|problem| format!("{}: {problem}", self.names[0]))
    }
}
