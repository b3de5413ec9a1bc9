//! Calls of functions.

use std::ops::RangeInclusive;

use brooklet_record::limits::SQL_PATTERN_STATES;
use brooklet_record::text::{quote, suggest};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments, Spanned};
use sqlparser::tokenizer::Location;

use super::aggregates::{AGGREGATES, check_count};
use super::compiler::Compiler;
use crate::expr::Expr;
use crate::functions;
use crate::pattern::{Purpose, Search};
use crate::syntax::Mistake;
use crate::value::Value;

/// These evaluate only the arguments that they need.
const LAZY: [(&str, RangeInclusive<usize>); 4] =
    [("coalesce", 1..=usize::MAX), ("ifnull", 2..=2), ("if", 3..=3), ("try", 1..=1)];

/// A record that is handled again after a crash must give the same result.
const UNREPEATABLE: [&str; 6] =
    ["now", "today", "current_timestamp", "current_date", "random", "uuid"];

pub(super) fn builtin(name: &str, arguments: Vec<Expr>) -> Expr {
    Expr::Call(functions::named(name).expect("it is among the functions"), arguments)
}

fn unknown(name: &str) -> String {
    if UNREPEATABLE.contains(&name) {
        return format!(
            "{name} would differ each time that a record is handled; $time is the record's own time"
        );
    }
    let instead = match name {
        "median" | "quantile" | "quantile_cont" | "quantile_disc" => {
            Some("approx_quantile(x, 0.5)")
        }
        "first" | "first_value" => Some("arg_min(x, $time)"),
        "last" | "last_value" => Some("arg_max(x, $time)"),
        _ => None,
    };
    if let Some(instead) = instead {
        return format!("there is no function {name:?}; use {instead}");
    }
    let scalar = functions::all().flat_map(|function| function.names).copied();
    let known = (scalar.filter(|name| name.starts_with(char::is_lowercase)))
        .chain(AGGREGATES.map(|it| it.0))
        .chain(Purpose::NAMED.map(|it| it.0))
        .chain(LAZY.map(|it| it.0));
    let hint = Some(suggest(name, known)).filter(|hint| hint.ends_with('?'));
    format!("there is no function {}{}", quote(name.as_bytes()), hint.unwrap_or_default())
}

impl Compiler<'_> {
    pub(super) fn call(&mut self, call: &ast::Function) -> Result<Expr, Mistake> {
        let (name, place) = (call.name.to_string().to_lowercase(), call.name.span().start);
        let refuse = |message: String| Err(Mistake::at(place, message));
        let FunctionArguments::List(list) = &call.args else { return refuse(unknown(&name)) };
        if call.over.is_some() {
            return refuse("a step has no OVER; its \"key\" and \"window\" make the groups".into());
        }
        let is_plain = list.clauses.is_empty()
            && call.within_group.is_empty()
            && call.null_treatment.is_none()
            && call.parameters == FunctionArguments::None;
        let plain = list.args.iter().filter_map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(tree)) if is_plain => Some(Some(tree)),
            FunctionArg::Unnamed(FunctionArgExpr::Wildcard)
                if is_plain && name == "count" && list.args.len() == 1 =>
            {
                None
            }
            _ => Some(None),
        });
        let Some(arguments) = plain.collect::<Option<Vec<_>>>() else {
            return refuse(format!("{name} takes only plain arguments"));
        };
        let is_distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
        if let Some(aggregate) = AGGREGATES.iter().find(|it| it.0 == name) {
            return self.aggregate(
                aggregate,
                place,
                &arguments,
                (is_distinct, call.filter.as_deref()),
            );
        }
        let compiled = self.call_by_name(&name, place, &arguments)?;
        match is_distinct || call.filter.is_some() {
            true => refuse(format!("DISTINCT and FILTER are for aggregates, and {name} is none")),
            false => Ok(compiled),
        }
    }

    pub(super) fn call_by_name(
        &mut self,
        name: &str,
        place: Location,
        trees: &[&ast::Expr],
    ) -> Result<Expr, Mistake> {
        if let Some((_, purpose, least, options_at)) =
            Purpose::NAMED.into_iter().find(|it| it.0 == name)
        {
            check_count(name, place, trees.len(), &(least..=options_at + 1))?;
            return self.search(purpose, trees, options_at);
        }
        if let Some((_, counts)) = LAZY.iter().find(|it| it.0 == name) {
            check_count(name, place, trees.len(), counts)?;
            return Ok(match (name, trees) {
                ("if", [condition, result, otherwise]) => Expr::Case {
                    operand: None,
                    branches: vec![[self.expr(condition)?, self.expr(result)?]],
                    otherwise: self.expr(otherwise)?.into(),
                },
                ("try", [inner]) => Expr::Try(self.expr(inner)?.into()),
                _ => Expr::Coalesce(self.all(trees.iter().copied())?),
            });
        }
        let function = functions::named(name).ok_or_else(|| Mistake::at(place, unknown(name)))?;
        check_count(name, place, trees.len(), &function.arguments)?;
        let arguments = self.all(trees.iter().copied())?;
        if let Some((index, check)) = function.check
            && let Expr::Literal(Value::Text(text)) = &arguments[index]
        {
            check(text)
                .map_err(|problem| Mistake::at(trees[index].span().start.max(place), problem))?;
        }
        Ok(Expr::Call(function, arguments))
    }

    fn search(
        &mut self,
        purpose: Purpose,
        trees: &[&ast::Expr],
        options_at: usize,
    ) -> Result<Expr, Mistake> {
        let mut text_at =
            |index: usize| match trees.get(index).map(|tree| self.expr(tree)).transpose()? {
                Some(Expr::Literal(Value::Text(text))) => Ok(text),
                None => Ok("".into()),
                Some(_) => Err(Mistake::at(
                    trees[index].span().start,
                    "a pattern and its options must be text in quotes",
                )),
            };
        let (pattern, options) = (text_at(1)?, text_at(options_at)?);
        let search = Search::new(
            purpose,
            &pattern,
            &options,
            SQL_PATTERN_STATES.get() - self.pattern_states,
        );
        let search = search.map_err(|problem| Mistake::at(trees[1].span().start, problem))?;
        self.pattern_states += search.states;
        let arguments =
            [trees[0]].into_iter().chain(trees.get(2).copied().filter(|_| options_at > 2));
        Ok(Expr::Search(search.into(), self.all(arguments)?))
    }
}
