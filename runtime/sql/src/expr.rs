//! Compiled expressions, and their values.

use std::borrow::Cow;
use std::cmp::Ordering;

use brooklet_json::Json;
use brooklet_record::batch::headers;
use brooklet_record::text::quote;

use crate::arithmetic::Operator;
use crate::functions::Function;
use crate::pattern::Search;
use crate::scope::Scope;
use crate::value::{Decimal, Moment, MomentKind, Outcome, Type, Value, member};

#[derive(Debug)]
pub(crate) enum Expr {
    Literal(Value<'static>),
    /// The field in a slot, and the way into it.
    Field(usize, Vec<String>),
    /// The first if the record has the field in this slot, and else the second.
    Either(usize, Box<[Expr; 2]>),
    Fact(Fact),
    Column(usize),
    Aggregate(usize),
    Arithmetic(Operator, Box<[Expr; 2]>),
    Comparison(fn(Ordering) -> bool, Box<[Expr; 2]>),
    /// `AND` ends at a false, and `OR` at a true.
    Logic {
        ends_at: bool,
        sides: Box<[Expr; 2]>,
    },
    /// The value, and then the list.
    In(Vec<Expr>),
    Between(Box<[Expr; 3]>),
    Case {
        operand: Option<Box<Expr>>,
        branches: Vec<[Expr; 2]>,
        otherwise: Box<Expr>,
    },
    Coalesce(Vec<Expr>),
    Cast {
        to: Type,
        is_try: bool,
        value: Box<Expr>,
    },
    /// Null in the place of a failure.
    Try(Box<Expr>),
    Struct(Vec<(String, Expr)>),
    Call(&'static Function, Vec<Expr>),
    Search(Box<Search>, Vec<Expr>),
}

/// What a record has beside its fields.
#[derive(Clone, Debug)]
pub(crate) enum Fact {
    Key,
    InKey(Vec<String>),
    Value,
    Header(String),
    Time,
    Topic,
    Partition,
    Offset,
    WindowStart,
    WindowEnd,
}

fn follow<'a>(
    mut json: Json<'a>,
    path: &[String],
    scope: &Scope<'_>,
) -> Result<Option<Json<'a>>, String> {
    for name in path {
        if !json.raw().starts_with(b"{") {
            return Ok(None);
        }
        scope.budget.spend(json.raw().len())?;
        let members =
            json.members().map_err(|problem| format!("{}: {problem}", quote(json.raw())))?;
        let members = members.into_iter().map(|(name, it)| (name.text().unwrap_or_default(), it));
        let Some(inner) = member(members, name) else { return Ok(None) };
        json = inner;
    }
    Ok(Some(json))
}

#[inline]
fn value_of<'a>(json: Option<Json<'a>>, scope: &Scope<'_>) -> Outcome<'a> {
    let Some(json) = json else { return Ok(Value::Null) };
    // An element of two bytes becomes a whole value.
    let growth = if matches!(json.raw(), [b'[' | b'{', ..]) { 32 } else { 1 };
    scope.budget.spend(growth * json.raw().len())?;
    Value::of_json(json)
}

impl Fact {
    fn value<'a>(&self, scope: &Scope<'a>) -> Outcome<'a> {
        let (row, origin) = (&scope.row, scope.row.stamp.origin);
        let text = |bytes: Option<&'a [u8]>| {
            let Some(bytes) = bytes else { return Ok(Value::Null) };
            scope.budget.spend(bytes.len())?;
            let text =
                str::from_utf8(bytes).map_err(|_| format!("{} is not text", quote(bytes)))?;
            Ok(Value::Text(Cow::Borrowed(text)))
        };
        let number = |number: Option<i64>| Ok(number.map_or(Value::Null, Value::from));
        match self {
            Fact::Key => text(row.key),
            Fact::InKey(path) => match row.key.and_then(|key| Json::parse(key).ok()) {
                Some(key) => value_of(follow(key, path, scope)?, scope),
                None => Ok(Value::Null),
            },
            Fact::Value => text(row.value),
            Fact::Header(name) => text(headers::last(row.headers, name)),
            Fact::Time => row.stamp.time.finite().map_or(Ok(Value::Null), |millis| {
                Moment::new(i128::from(millis) * 1000, MomentKind::Instant).map(Value::Moment)
            }),
            Fact::Topic => text(origin.map(|it| scope.topics.name(it.topic).as_bytes())),
            Fact::Partition => number(origin.map(|it| it.partition.into())),
            Fact::Offset => number(origin.map(|it| it.offset)),
            Fact::WindowStart => number(row.stamp.window.map(|it| it.start.0)),
            Fact::WindowEnd => number(row.stamp.window.map(|it| it.end.0)),
        }
    }
}

/// None if either is null.
#[inline]
fn holds(
    test: fn(Ordering) -> bool,
    left: &Value<'_>,
    right: &Value<'_>,
) -> Result<Option<bool>, String> {
    if left.is_null() || right.is_null() {
        return Ok(None);
    }
    left.compare(right).map(|order| Some(test(order)))
}

impl Expr {
    /// What a bare field holds, as it was written. None for any other expression, or no such field.
    #[inline]
    pub(crate) fn written<'a>(&self, scope: &Scope<'a>) -> Result<Option<Json<'a>>, String> {
        match self {
            Expr::Field(slot, path) => match scope.fields[*slot] {
                Some((json, _)) if !path.is_empty() => follow(json, path, scope),
                found => Ok(found.map(|(json, _)| json)),
            },
            Expr::Either(slot, both) => {
                both[usize::from(scope.fields[*slot].is_none())].written(scope)
            }
            _ => Ok(None),
        }
    }

    /// A literal or a whole field that is a short number, which needs no value to be compared.
    #[inline(always)]
    fn short_number(&self, scope: &Scope<'_>) -> Option<Decimal> {
        match self {
            Expr::Literal(value) => value.exact(),
            Expr::Field(slot, path) if path.is_empty() => {
                Decimal::of_short(scope.fields[*slot]?.0.raw())
            }
            _ => None,
        }
    }

    /// None for a null.
    pub(crate) fn truth<'a>(&'a self, scope: &Scope<'a>) -> Result<Option<bool>, String> {
        match self {
            Expr::Comparison(test, sides) => {
                match sides.each_ref().map(|it| it.short_number(scope)) {
                    [Some(left), Some(right)] => Ok(Some(test(left.compare(right)))),
                    _ => holds(*test, &sides[0].value(scope)?, &sides[1].value(scope)?),
                }
            }
            Expr::Logic { ends_at, sides } => {
                combine(*ends_at, sides.iter().map(|side| side.truth(scope)))
            }
            other => match other.value(scope)? {
                Value::Null => Ok(None),
                value => value.boolean().map(Some),
            },
        }
    }

    pub(crate) fn value<'a>(&'a self, scope: &Scope<'a>) -> Outcome<'a> {
        let copy = |value: &Value<'a>| scope.budget.spend(value.size()).map(|()| value.clone());
        match self {
            Expr::Literal(value) => Ok(value.borrowed()),
            Expr::Field(..) => value_of(self.written(scope)?, scope),
            Expr::Either(slot, both) => {
                both[usize::from(scope.fields[*slot].is_none())].value(scope)
            }
            Expr::Fact(fact) => fact.value(scope),
            Expr::Column(index) => copy(&scope.columns[*index]),
            Expr::Aggregate(index) => copy(&scope.results[*index]),
            Expr::Arithmetic(operator, sides) => {
                match (sides[0].value(scope)?, sides[1].value(scope)?) {
                    (Value::Null, _) | (_, Value::Null) => Ok(Value::Null),
                    (left, right) => operator.apply(&left, &right),
                }
            }
            Expr::Comparison(..) | Expr::Logic { .. } => self.truth(scope).map(Value::from),
            Expr::Call(function, arguments) => call(function, arguments, scope),
            other => other.rarer_value(scope),
        }
    }

    /// Apart, so that each level of a long chain takes little of the stack.
    #[inline(never)]
    fn rarer_value<'a>(&'a self, scope: &Scope<'a>) -> Outcome<'a> {
        match self {
            Expr::In(parts) => {
                let value = parts[0].value(scope)?;
                let is_equal =
                    |other: &'a Expr| holds(Ordering::is_eq, &value, &other.value(scope)?);
                combine(true, parts[1..].iter().map(is_equal)).map(Value::from)
            }
            Expr::Between(parts) => {
                let value = parts[0].value(scope)?;
                let bounds =
                    [(Ordering::is_ge as fn(_) -> _, &parts[1]), (Ordering::is_le, &parts[2])];
                combine(
                    false,
                    bounds.into_iter().map(|(test, it)| holds(test, &value, &it.value(scope)?)),
                )
                .map(Value::from)
            }
            Expr::Case { operand, branches, otherwise } => {
                let operand = operand.as_ref().map(|operand| operand.value(scope)).transpose()?;
                for [condition, result] in branches {
                    let truth = match &operand {
                        Some(operand) => holds(Ordering::is_eq, operand, &condition.value(scope)?)?,
                        None => condition.truth(scope)?,
                    };
                    if truth == Some(true) {
                        return result.value(scope);
                    }
                }
                otherwise.value(scope)
            }
            Expr::Coalesce(choices) => {
                let mut values = choices.iter().map(|choice| choice.value(scope));
                values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null))
            }
            Expr::Cast { to, is_try, value } => match value.value(scope)? {
                Value::Null => Ok(Value::Null),
                value => {
                    scope.budget.spend(if let Type::Json = to { 32 * value.size() } else { 0 })?;
                    value
                        .cast(*to)
                        .or_else(|problem| if *is_try { Ok(Value::Null) } else { Err(problem) })
                }
            },
            Expr::Try(inner) => Ok(inner.value(scope).unwrap_or_default()),
            Expr::Struct(fields) => {
                let field =
                    |(name, it): &'a (String, Expr)| Ok((Cow::Borrowed(&**name), it.value(scope)?));
                fields.iter().map(field).collect::<Result<_, String>>().map(Value::Struct)
            }
            Expr::Search(search, arguments) => {
                search.apply(&values(arguments, scope)?, &scope.budget)
            }
            common => common.value(scope),
        }
    }
}

/// Most functions have so few arguments that they need no list on the heap.
#[inline(never)]
fn call<'a>(function: &Function, arguments: &'a [Expr], scope: &Scope<'a>) -> Outcome<'a> {
    match arguments {
        [only] => function.call(&[only.value(scope)?], &scope.budget),
        [one, other] => function.call(&[one.value(scope)?, other.value(scope)?], &scope.budget),
        [one, other, last] => {
            let values = [one.value(scope)?, other.value(scope)?, last.value(scope)?];
            function.call(&values, &scope.budget)
        }
        many => function.call(&values(many, scope)?, &scope.budget),
    }
}

fn values<'a>(arguments: &'a [Expr], scope: &Scope<'a>) -> Result<Vec<Value<'a>>, String> {
    arguments.iter().map(|argument| argument.value(scope)).collect()
}

/// SQL's logic of three values. What follows the one that decides is not evaluated.
#[inline]
fn combine(
    ends_at: bool,
    truths: impl Iterator<Item = Result<Option<bool>, String>>,
) -> Result<Option<bool>, String> {
    let mut otherwise = Some(!ends_at);
    for truth in truths {
        match truth? {
            Some(truth) if truth == ends_at => return Ok(Some(ends_at)),
            Some(_) => {}
            None => otherwise = None,
        }
    }
    Ok(otherwise)
}
