//! Calls of aggregates.

use std::cmp::Ordering::{self, Greater, Less};
use std::ops::RangeInclusive;

use brooklet_record::text::shorten;
use sha2::{Digest, Sha256};
use sqlparser::ast::{self, Spanned};
use sqlparser::tokenizer::{Location, Token};

use super::compiler::Compiler;
use crate::aggregate::{Aggregate, Contest, Measure, Values};
use crate::expr::Expr;
use crate::syntax::{self, Mistake};

type Known = (&'static str, Measure, RangeInclusive<usize>);

const fn extreme(wanted: Ordering, has_pairs: bool) -> Measure {
    Measure::Extreme(Contest { wanted, has_pairs })
}

pub(super) const AGGREGATES: [Known; 11] = [
    ("count", Measure::Count, 0..=1),
    ("sum", Measure::Sum, 1..=1),
    ("avg", Measure::Average, 1..=1),
    ("min", extreme(Less, false), 1..=1),
    ("max", extreme(Greater, false), 1..=1),
    ("stddev_samp", Measure::Deviation, 1..=1),
    ("stddev", Measure::Deviation, 1..=1),
    ("arg_min", extreme(Less, true), 2..=2),
    ("arg_max", extreme(Greater, true), 2..=2),
    ("approx_count_distinct", Measure::DistinctCount, 1..=1),
    ("approx_quantile", Measure::Quantile(0.5), 2..=2),
];

/// Whether a `select` calls one, which makes its step an aggregate.
pub fn has_aggregate(select: &str) -> bool {
    syntax::tokens(select).unwrap_or_default().windows(2).any(|pair| {
        match (&pair[0].token, &pair[1].token) {
            (Token::Word(word), Token::LParen) => {
                AGGREGATES.iter().any(|it| word.value.eq_ignore_ascii_case(it.0))
            }
            _ => false,
        }
    })
}

pub(super) fn check_count(
    name: &str,
    place: Location,
    given: usize,
    counts: &RangeInclusive<usize>,
) -> Result<(), Mistake> {
    let wanted = match (*counts.start(), *counts.end()) {
        _ if counts.contains(&given) => return Ok(()),
        (1, 1) => "1 argument".into(),
        (least, usize::MAX) => format!("{least} or more arguments"),
        (least, most) if least == most => format!("{least} arguments"),
        (least, most) => format!("{least} to {most} arguments"),
    };
    Err(Mistake::at(place, format!("{name} takes {wanted}, and has {given}")))
}

/// What its state is stored under, in every accumulator. So a long one is cut short.
fn stored_name(
    name: &str,
    trees: &[&ast::Expr],
    is_distinct: bool,
    filter: Option<&ast::Expr>,
) -> String {
    let arguments = Vec::from_iter(trees.iter().map(ToString::to_string)).join(", ");
    let whole = format!(
        "{name}({}{}){}",
        if is_distinct { "DISTINCT " } else { "" },
        if trees.is_empty() { "*" } else { &arguments },
        filter.map(|filter| format!(" FILTER ({filter})")).unwrap_or_default()
    );
    match whole.len() {
        ..=60 => whole,
        _ => format!("{}… {}", shorten(&whole, 40), hex::encode(&Sha256::digest(&whole)[..8])),
    }
}

impl Compiler<'_> {
    /// A group of a table's rows ends with its last row.
    pub(crate) fn count_rows_of_table(&mut self) -> Option<usize> {
        self.grouping().filter(|grouping| grouping.over_table)?;
        Some(self.keep(Aggregate::new(
            stored_name("count", &[], false, None),
            (Measure::Count, Values::Forgotten),
            Vec::new(),
            None,
        )))
    }

    pub(super) fn aggregate(
        &mut self,
        (name, measure, counts): &Known,
        place: Location,
        mut trees: &[&ast::Expr],
        (is_distinct, filter): (bool, Option<&ast::Expr>),
    ) -> Result<Expr, Mistake> {
        let refuse = |why: &str| Err(Mistake::at(place, format!("{name} {why}")));
        let Some(grouping) = self.grouping() else {
            return refuse(match self.is_inside_aggregate {
                true => "cannot stand inside another aggregate",
                false => {
                    "is an aggregate, which cannot stand in a \"where\" or a join; give it a step of its own"
                }
            });
        };
        check_count(
            name,
            place,
            trees.len(),
            &(*counts.start().max(&is_distinct.into())..=*counts.end()),
        )?;
        let (mut measure, stored) = (*measure, stored_name(name, trees, is_distinct, filter));
        let values = match measure {
            Measure::DistinctCount if grouping.over_table => {
                return refuse("cannot take a table's old rows back out; use count(DISTINCT …)");
            }
            Measure::Quantile(_) if grouping.over_table => {
                return refuse("cannot take a table's old rows back out");
            }
            Measure::Extreme(_) if grouping.over_table => Values::InAccumulator,
            Measure::Extreme(_) | Measure::DistinctCount => Values::Forgotten,
            Measure::Count if is_distinct && grouping.can_keep_values_apart => {
                let digest = Sha256::digest(&stored);
                Values::Apart(u32::from_be_bytes([0, 1, 2, 3].map(|index| digest[index])))
            }
            _ if is_distinct => Values::InAccumulator,
            _ => Values::Forgotten,
        };
        if let Measure::Quantile(rank) = &mut measure {
            let written = if let Expr::Literal(value) = self.expr(trees[1])? {
                value.double().ok()
            } else {
                None
            };
            let mistake =
                || Mistake::at(trees[1].span().start, "a quantile is a number from 0 to 1");
            *rank = written.filter(|rank| (0.0..=1.0).contains(rank)).ok_or_else(mistake)?;
            trees = &trees[..1];
        }
        self.is_inside_aggregate = true;
        let arguments = self.all(trees.iter().copied())?;
        let filter = filter.map(|filter| self.expr(filter)).transpose()?;
        self.is_inside_aggregate = false;
        Ok(Expr::Aggregate(self.keep(Aggregate::new(stored, (measure, values), arguments, filter))))
    }
}
