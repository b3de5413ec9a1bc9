//! Operators, literals and casts.

use std::cmp::Ordering;

use brooklet_record::text::{quote, suggest};
use sqlparser::ast::{
    self, BinaryOperator as Sign, CastKind, CeilFloorKind, DataType, DateTimeField,
    ExactNumberInfo, InTarget, Spanned, TrimWhereField, UnaryOperator,
};

use super::calls::builtin;
use super::compiler::Compiler;
use crate::arithmetic::Operator;
use crate::expr::Expr;
use crate::syntax::Mistake;
use crate::value::{Type, Value};

fn unsupported<T>(tree: &ast::Expr) -> Result<T, Mistake> {
    let message =
        format!("{} is not something that a step can evaluate", quote(tree.to_string().as_bytes()));
    Err(Mistake::at(tree.span().start, message))
}

fn not_if(is_negated: bool, expr: Expr) -> Expr {
    if is_negated { builtin("NOT", vec![expr]) } else { expr }
}

fn literal(written: &ast::ValueWithSpan) -> Result<Expr, Mistake> {
    let value = match &written.value {
        ast::Value::Null => Some(Value::Null),
        ast::Value::Boolean(flag) => Some(Value::Bool(*flag)),
        ast::Value::Number(digits, false) => Value::of_number(digits.replace('_', "").as_bytes()),
        ast::Value::SingleQuotedString(text) | ast::Value::EscapedStringLiteral(text) => {
            Some((&**text).into())
        }
        _ => None,
    };
    value.map(Expr::Literal).map_or_else(|| unsupported(&ast::Expr::Value(written.clone())), Ok)
}

fn type_of(written: &DataType) -> Result<Type, String> {
    let (precision, scale) = match written {
        DataType::Decimal(ExactNumberInfo::Precision(precision))
        | DataType::Numeric(ExactNumberInfo::Precision(precision)) => (*precision, 0),
        DataType::Decimal(ExactNumberInfo::PrecisionAndScale(precision, scale))
        | DataType::Numeric(ExactNumberInfo::PrecisionAndScale(precision, scale)) => {
            (*precision, *scale)
        }
        DataType::Varchar(_) => return Ok(Type::Text),
        _ => {
            let name = written.to_string().to_uppercase();
            let known = Type::NAMED.iter().find(|(known, _)| *known == name);
            return known.map(|(_, known)| *known).ok_or_else(|| {
                let hint = suggest(&name, Type::NAMED.iter().map(|(name, _)| *name));
                format!("there is no type {}{hint}", quote(name.as_bytes()))
            });
        }
    };
    Type::decimal(precision, scale)
        .ok_or("a DECIMAL has 1 to 38 digits, and no more places than that".into())
}

/// A literal is cast now, so that a wrong one is a mistake and no failure of every record.
fn cast(
    tree: &ast::Expr,
    value: Expr,
    to: Result<Type, String>,
    is_try: bool,
) -> Result<Expr, Mistake> {
    let cast = to.and_then(|to| match value {
        Expr::Literal(value) if !is_try && !value.is_null() => value.cast(to).map(Expr::Literal),
        value => Ok(Expr::Cast { to, is_try, value: value.into() }),
    });
    cast.map_err(|problem| Mistake::at(tree.span().start, problem))
}

impl Compiler<'_> {
    pub(crate) fn expr(&mut self, tree: &ast::Expr) -> Result<Expr, Mistake> {
        match tree {
            ast::Expr::BinaryOp { left, op, right } => {
                let sides = Box::new([self.expr(left)?, self.expr(right)?]);
                binary(op, sides).map_or_else(|| unsupported(tree), Ok)
            }
            ast::Expr::Nested(inner) => self.expr(inner),
            ast::Expr::Identifier(name) => self.name(std::slice::from_ref(name)),
            ast::Expr::CompoundIdentifier(path) => self.name(path),
            ast::Expr::CompoundFieldAccess { root, access_chain } => {
                self.access(root, access_chain)
            }
            ast::Expr::Value(value) => literal(value),
            ast::Expr::Function(function) => self.call(function),
            _ => self.test(tree),
        }
    }

    pub(super) fn all<'t>(
        &mut self,
        trees: impl IntoIterator<Item = &'t ast::Expr>,
    ) -> Result<Vec<Expr>, Mistake> {
        trees.into_iter().map(|tree| self.expr(tree)).collect()
    }

    /// The forms that may be negated.
    #[inline(never)]
    fn test(&mut self, tree: &ast::Expr) -> Result<Expr, Mistake> {
        use ast::Expr::{
            IsDistinctFrom, IsFalse, IsNotDistinctFrom, IsNotFalse, IsNotNull, IsNotTrue, IsNull,
            IsTrue,
        };
        let (test, is_negated) = match tree {
            ast::Expr::UnaryOp { op: UnaryOperator::Not, expr } => (self.expr(expr)?, true),
            IsNull(value) | IsNotNull(value) => (
                builtin("IS", vec![self.expr(value)?, Expr::Literal(Value::Null)]),
                matches!(tree, IsNotNull(_)),
            ),
            IsTrue(value) | IsNotTrue(value) | IsFalse(value) | IsNotFalse(value) => {
                let truth = cast(tree, self.expr(value)?, Ok(Type::Boolean), false)?;
                let wanted = Expr::Literal(Value::Bool(matches!(tree, IsTrue(_) | IsNotTrue(_))));
                (builtin("IS", vec![truth, wanted]), matches!(tree, IsNotTrue(_) | IsNotFalse(_)))
            }
            IsDistinctFrom(left, right) | IsNotDistinctFrom(left, right) => {
                (builtin("IS", self.all([&**left, right])?), matches!(tree, IsDistinctFrom(..)))
            }
            ast::Expr::In { expr, target: InTarget::List(list), negated, .. } => {
                (Expr::In(self.all([&**expr].into_iter().chain(list))?), *negated)
            }
            ast::Expr::Between { expr, negated, low, high } => (
                Expr::Between([self.expr(expr)?, self.expr(low)?, self.expr(high)?].into()),
                *negated,
            ),
            ast::Expr::Like { negated, any: false, expr, pattern, escape_char }
            | ast::Expr::ILike { negated, any: false, expr, pattern, escape_char } => {
                let name = if let ast::Expr::Like { .. } = tree { "LIKE" } else { "ILIKE" };
                (
                    builtin(
                        name,
                        self.all([&**expr, pattern].into_iter().chain(escape_char.as_deref()))?,
                    ),
                    *negated,
                )
            }
            ast::Expr::SimilarTo { negated, expr, pattern, escape_char: None } => (
                self.call_by_name("regexp_full_match", pattern.span().start, &[expr, pattern])?,
                *negated,
            ),
            _ => (self.form(tree)?, false),
        };
        Ok(not_if(is_negated, test))
    }

    #[inline(never)]
    fn form(&mut self, tree: &ast::Expr) -> Result<Expr, Mistake> {
        const PLAIN: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        let unit = |unit: &DateTimeField| {
            ast::Expr::value(ast::Value::SingleQuotedString(unit.to_string().replace('\'', "")))
        };
        let mut call =
            |name, arguments: &[&ast::Expr]| self.call_by_name(name, tree.span().start, arguments);
        match tree {
            ast::Expr::Ceil { expr, field } if *field == PLAIN => call("ceil", &[expr]),
            ast::Expr::Floor { expr, field } if *field == PLAIN => call("floor", &[expr]),
            ast::Expr::Position { expr, r#in } => call("strpos", &[r#in, expr]),
            ast::Expr::Extract { field, expr, .. } => call("date_part", &[&unit(field), expr]),
            ast::Expr::AtTimeZone { timestamp, time_zone } => {
                call("timezone", &[time_zone, timestamp])
            }
            ast::Expr::Array(list) => call("list_value", &Vec::from_iter(&list.elem)),
            ast::Expr::Substring { expr, substring_from, substring_for, .. } => {
                let first = ast::Expr::value(ast::Value::Number("1".into(), false));
                let given = [
                    Some(&**expr),
                    substring_from.as_deref().or(Some(&first)),
                    substring_for.as_deref(),
                ];
                call("substring", &Vec::from_iter(given.into_iter().flatten()))
            }
            ast::Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let unwanted =
                    trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                call(name, &Vec::from_iter([&**expr].into_iter().chain(unwanted)))
            }
            ast::Expr::Interval(ast::Interval {
                value, leading_field, last_field: None, ..
            }) => match leading_field {
                Some(field) => call("INTERVAL", &[value, &unit(field)]),
                None => cast(tree, self.expr(value)?, Ok(Type::Interval), false),
            },
            ast::Expr::UnaryOp { op: op @ (UnaryOperator::Minus | UnaryOperator::Plus), expr } => {
                let sign = Value::Integer(if *op == UnaryOperator::Minus { -1 } else { 1 });
                Ok(Expr::Arithmetic(
                    Operator::Multiply,
                    [Expr::Literal(sign), self.expr(expr)?].into(),
                ))
            }
            ast::Expr::Cast { kind, expr, data_type, format: None, .. } => cast(
                tree,
                self.expr(expr)?,
                type_of(data_type),
                matches!(kind, CastKind::TryCast | CastKind::SafeCast),
            ),
            ast::Expr::TypedString(typed) => {
                cast(tree, literal(&typed.value)?, type_of(&typed.data_type), false)
            }
            ast::Expr::Case { operand, conditions, else_result, .. } => {
                let operand = operand.as_ref().map(|it| self.expr(it)).transpose()?.map(Box::new);
                let branches = conditions
                    .iter()
                    .map(|it| Ok([self.expr(&it.condition)?, self.expr(&it.result)?]));
                let branches = branches.collect::<Result<_, _>>()?;
                let otherwise = else_result
                    .as_ref()
                    .map_or(Ok(Expr::Literal(Value::Null)), |it| self.expr(it))?;
                Ok(Expr::Case { operand, branches, otherwise: otherwise.into() })
            }
            ast::Expr::Dictionary(fields) => {
                let fields = fields
                    .iter()
                    .map(|field| Ok((field.key.value.clone(), self.expr(&field.value)?)));
                fields.collect::<Result<_, _>>().map(Expr::Struct)
            }
            _ => unsupported(tree),
        }
    }
}

#[inline(never)]
fn binary(sign: &Sign, sides: Box<[Expr; 2]>) -> Option<Expr> {
    Some(match sign {
        Sign::Plus => Expr::Arithmetic(Operator::Add, sides),
        Sign::Minus => Expr::Arithmetic(Operator::Subtract, sides),
        Sign::Multiply => Expr::Arithmetic(Operator::Multiply, sides),
        Sign::Divide => Expr::Arithmetic(Operator::Divide, sides),
        Sign::DuckIntegerDivide => Expr::Arithmetic(Operator::DivideWhole, sides),
        Sign::Modulo => Expr::Arithmetic(Operator::Remainder, sides),
        Sign::Eq => Expr::Comparison(Ordering::is_eq, sides),
        Sign::NotEq => Expr::Comparison(Ordering::is_ne, sides),
        Sign::Lt => Expr::Comparison(Ordering::is_lt, sides),
        Sign::LtEq => Expr::Comparison(Ordering::is_le, sides),
        Sign::Gt => Expr::Comparison(Ordering::is_gt, sides),
        Sign::GtEq => Expr::Comparison(Ordering::is_ge, sides),
        Sign::And => Expr::Logic { ends_at: false, sides },
        Sign::Or => Expr::Logic { ends_at: true, sides },
        Sign::StringConcat => builtin("||", (*sides).into()),
        // The parser's name for `^`.
        Sign::BitwiseXor => builtin("pow", (*sides).into()),
        _ => return None,
    })
}
