//! What a name stands for: a field, an input, an earlier column, or something else of the record.

use brooklet_record::text::{quote, suggest};
use sqlparser::ast::{self, AccessExpr, Ident, Spanned, Subscript};

use super::calls::builtin;
use super::compiler::{Compiler, Grouping};
use crate::aggregate::{Aggregate, Measure, Values};
use crate::expr::{Expr, Fact};
use crate::syntax::Mistake;
use crate::value::Value;

const FACTS: [(&str, Fact); 6] = [
    ("$key", Fact::Key),
    ("$time", Fact::Time),
    ("$value", Fact::Value),
    ("$topic", Fact::Topic),
    ("$partition", Fact::Partition),
    ("$offset", Fact::Offset),
];
const BOUNDS: [(&str, Fact); 2] =
    [("window_start", Fact::WindowStart), ("window_end", Fact::WindowEnd)];

fn texts(path: &[Ident]) -> Vec<String> {
    path.iter().map(|name| name.value.clone()).collect()
}

fn inside(whole: Expr, path: &[Ident]) -> Expr {
    path.iter()
        .fold(whole, |whole, name| builtin("[]", vec![whole, Expr::Literal((&*name.value).into())]))
}

fn bound(name: &Ident) -> Option<Expr> {
    BOUNDS
        .into_iter()
        .find(|(known, _)| name.value.eq_ignore_ascii_case(known))
        .map(|(_, fact)| Expr::Fact(fact))
}

impl Compiler<'_> {
    /// Which side an input's name stands for. A join's sides are also `left` and `right`.
    pub(super) fn side_named(&self, name: &str) -> Option<usize> {
        let sides = &self.setting.sides;
        let mut own = (0..sides.len())
            .filter(|side| sides[*side].iter().any(|it| it.eq_ignore_ascii_case(name)));
        let by_place = || {
            ["left", "right"].iter().position(|it| sides.len() > 1 && it.eq_ignore_ascii_case(name))
        };
        own.next().filter(|_| own.next().is_none()).or_else(by_place)
    }

    pub(super) fn no_such_input(&self, name: &Ident) -> Mistake {
        let mut known = Vec::from_iter(self.setting.sides.iter().flatten().map(String::as_str));
        if known.iter().any(|it| self.side_named(it).is_none()) {
            known = vec!["left", "right"];
        }
        let message = format!(
            "{} names no one input of the step{}",
            quote(name.value.as_bytes()),
            suggest(&name.value, known)
        );
        Mistake::at(name.span.start, message)
    }

    pub(super) fn name(&mut self, path: &[Ident]) -> Result<Expr, Mistake> {
        let (first, rest) = (&path[0], &path[1..]);
        if first.quote_style.is_none() && first.value.starts_with('$') {
            return self.fact(first, rest);
        }
        if let Some(grouping) = self.grouping() {
            return self.name_in_group(path, grouping);
        }
        let side = self.side_named(&first.value).filter(|_| !rest.is_empty());
        let qualified =
            side.map(|side| Expr::Field(self.slots.of(side, &rest[0].value), texts(&rest[1..])));
        let other = qualified
            .or_else(|| self.earlier_column(path))
            .or_else(|| bound(first).filter(|_| self.setting.has_window));
        if self.setting.sides.len() > 1 {
            return other.ok_or_else(|| match rest {
                [] => {
                    let [left, right] = [0, 1]
                        .map(|side| self.setting.sides[side].first().cloned().unwrap_or_default());
                    let name = &first.value;
                    Mistake::at(
                        first.span.start,
                        format!(
                            "say whose field {name:?} is, as in {left}.{name} or {right}.{name}"
                        ),
                    )
                }
                _ => self.no_such_input(first),
            });
        }
        let slot = self.slots.of(0, &first.value);
        let field = Expr::Field(slot, texts(rest));
        Ok(match other {
            Some(other) => Expr::Either(slot, [field, other].into()),
            None => {
                self.fields.insert(texts(path).join("."));
                field
            }
        })
    }

    fn earlier_column(&mut self, path: &[Ident]) -> Option<Expr> {
        let mut columns = self.projection.columns.iter();
        let index = columns.position(|column| {
            column.name().is_some_and(|it| it.eq_ignore_ascii_case(&path[0].value))
        });
        let index = index.filter(|_| !self.is_inside_aggregate)?;
        self.projection.keeps_columns = true;
        Some(inside(Expr::Column(index), &path[1..]))
    }

    fn name_in_group(&mut self, path: &[Ident], grouping: &Grouping) -> Result<Expr, Mistake> {
        let qualifiers = usize::from(path.len() > 1 && self.side_named(&path[0].value).is_some());
        let spellings = [path, &path[qualifiers..]].map(|path| texts(path).join("."));
        let is_named = |field: &&String| spellings.iter().any(|it| it.eq_ignore_ascii_case(field));
        if let Some(field) = grouping.key_fields.iter().find(is_named) {
            self.is_inside_aggregate = true;
            let value = self.name(path)?;
            self.is_inside_aggregate = false;
            let aggregate = Aggregate::new(
                format!("key {field}"),
                (Measure::First, Values::Forgotten),
                vec![value],
                None,
            );
            return Ok(Expr::Aggregate(self.keep(aggregate)));
        }
        let (name, place) = (&spellings[0], path[0].span.start);
        match (self.earlier_column(path), bound(&path[0])) {
            (Some(column), _) => Ok(column),
            (_, Some(bound)) if self.setting.has_window => Ok(bound),
            (_, Some(_)) => {
                Err(Mistake::at(place, format!("{name} needs a \"window\" on the step")))
            }
            _ => {
                let known = grouping.key_fields.iter().map(String::as_str).chain(["$key"]);
                let hint = suggest(
                    name,
                    known.chain(
                        BOUNDS.map(|it| it.0).into_iter().filter(|_| self.setting.has_window),
                    ),
                );
                let message = format!(
                    "{name:?} is no field of the step's \"key\", and is not inside an aggregate{hint}"
                );
                Err(Mistake::at(place, message))
            }
        }
    }

    fn fact(&mut self, name: &Ident, rest: &[Ident]) -> Result<Expr, Mistake> {
        let refuse = |message: String| Err(Mistake::at(name.span.start, message));
        let lower = name.value.to_lowercase();
        let fact = match (&*lower, rest, FACTS.into_iter().find(|(known, _)| *known == lower)) {
            ("$key", [_, ..], _) => Fact::InKey(texts(rest)),
            ("$headers", [_, ..], _) => Fact::Header(texts(rest).join(".")),
            ("$headers", [], _) => {
                return refuse(
                    "name a header, as in $headers.trace or $headers.\"trace-id\"".into(),
                );
            }
            (_, [], Some((_, fact))) => fact,
            (_, _, Some(_)) => return refuse(format!("{lower} has no fields")),
            _ => {
                let hint = suggest(&lower, FACTS.map(|it| it.0).into_iter().chain(["$headers"]));
                return refuse(format!("a record has no {lower:?}{hint}"));
            }
        };
        match fact {
            Fact::Key | Fact::InKey(_) => {}
            _ if self.grouping().is_some() => {
                return refuse(format!(
                    "{lower} differs from record to record; put it inside an aggregate"
                ));
            }
            // An old row comes back without these, and could not be taken out.
            Fact::Time | Fact::Topic | Fact::Partition | Fact::Offset
                if self.setting.grouping.as_ref().is_some_and(|it| it.over_table) =>
            {
                return refuse(format!(
                    "a table's rows do not keep their {lower}; select it as a column in a step before"
                ));
            }
            _ => {}
        }
        Ok(Expr::Fact(fact))
    }

    /// Names at its start are followed in the JSON, without reading what lies beside them.
    pub(super) fn access(
        &mut self,
        root: &ast::Expr,
        chain: &[AccessExpr],
    ) -> Result<Expr, Mistake> {
        let name_of = |access: &AccessExpr| match access {
            AccessExpr::Dot(ast::Expr::Identifier(name)) => Some(name.clone()),
            AccessExpr::Subscript(Subscript::Index { index: ast::Expr::Value(written) }) => {
                match &written.value {
                    ast::Value::SingleQuotedString(name) => {
                        Some(Ident::with_quote_and_span('"', written.span, name))
                    }
                    _ => None,
                }
            }
            _ => None,
        };
        let (mut whole, rest) = match root {
            ast::Expr::Identifier(first) => {
                let path = Vec::from_iter(
                    [first.clone()].into_iter().chain(chain.iter().map_while(name_of)),
                );
                (self.name(&path)?, &chain[path.len() - 1..])
            }
            other => (self.expr(other)?, chain),
        };
        for access in rest {
            whole = match (name_of(access), access) {
                (Some(name), _) => inside(whole, &[name]),
                (_, AccessExpr::Subscript(Subscript::Index { index })) => {
                    builtin("[]", vec![whole, self.expr(index)?])
                }
                (
                    _,
                    AccessExpr::Subscript(Subscript::Slice {
                        lower_bound,
                        upper_bound,
                        stride: None,
                    }),
                ) => {
                    let mut end = |given: &Option<ast::Expr>, otherwise| {
                        given.as_ref().map_or(Ok(Expr::Literal(Value::Integer(otherwise))), |it| {
                            self.expr(it)
                        })
                    };
                    builtin("[:]", vec![whole, end(lower_bound, 1)?, end(upper_bound, -1)?])
                }
                _ => {
                    return Err(Mistake::at(
                        access.span().start,
                        "expected a field's name, [position] or [first:last]",
                    ));
                }
            };
        }
        Ok(whole)
    }
}
