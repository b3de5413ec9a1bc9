//! A compiled clause.

use std::collections::BTreeSet;

use brooklet_record::batch::Row;
use serde::{Deserialize, Serialize};

use crate::aggregate::{Accumulator, Aggregate, Measure, Values};
use crate::compile::{Compiler, Setting};
use crate::expr::Expr;
use crate::projection::Projection;
use crate::scope::{Scope, Slots};
use crate::syntax::{self, Mistake};
use crate::value::Value;

/// A clause as a plan stores it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clause {
    pub text: String,
    /// Otherwise it is a `select`.
    pub is_condition: bool,
    pub setting: Setting,
}

#[derive(Debug)]
pub struct Query {
    slots: Slots,
    fields: BTreeSet<String>,
    condition: Option<Expr>,
    projection: Projection,
    aggregates: Vec<Aggregate>,
    /// The aggregate that counts a table's rows.
    row_count: Option<usize>,
}

impl Clause {
    pub fn compile(&self) -> Result<Query, Mistake> {
        let mut compiler = Compiler::new(&self.setting);
        let row_count = compiler.count_rows_of_table();
        let condition = match self.is_condition {
            true => Some(compiler.expr(&syntax::parse(&self.text, |parser| parser.parse_expr())?)?),
            false => compiler
                .columns(&syntax::parse(&self.text, |parser| parser.parse_projection())?)
                .map(|()| None)?,
        };
        let Compiler { slots, fields, projection, aggregates, .. } = compiler;
        Ok(Query { slots, fields, condition, projection, aggregates, row_count })
    }
}

impl Query {
    /// The paths that it reads, where they can only be fields of one input's records.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(String::as_str)
    }

    /// The columns that it lists by name.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.projection.columns.iter().filter_map(|column| column.name())
    }

    /// Those that must have had every record of their group.
    pub fn aggregates(&self) -> impl Iterator<Item = &str> {
        self.aggregates.iter().filter(|it| it.measure != Measure::First).map(|it| it.name.as_str())
    }

    /// Whether what a group keeps grows with its distinct values.
    pub fn keeps_values(&self) -> bool {
        self.aggregates.iter().any(|it| it.values != Values::Forgotten)
    }

    pub fn keeps_values_apart(&self) -> bool {
        self.aggregates.iter().any(|it| matches!(it.values, Values::Apart(_)))
    }

    /// A null value is a delete, and has no fields to be judged by. It passes a condition on them.
    pub fn passes<'a>(&'a self, row: Row<'a>, scope: &mut Scope<'a>) -> Result<bool, String> {
        if row.value.is_none() && row.partner.is_none() && self.slots.len() > 0 {
            return Ok(true);
        }
        scope.enter(row);
        scope.find_fields(&self.slots, [row.value, row.partner])?;
        self.condition
            .as_ref()
            .map_or(Ok(true), |condition| Ok(condition.truth(scope)? == Some(true)))
    }

    /// Makes `out` the columns of a record, or of a join's pair.
    pub fn project<'a>(
        &'a self,
        row: Row<'a>,
        scope: &mut Scope<'a>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        scope.enter(row);
        scope.find_fields(&self.slots, [row.value, row.partner])?;
        self.projection.write(scope, out)
    }

    pub fn accumulator(&self) -> Accumulator<'_> {
        Accumulator::new(&self.aggregates, &self.slots)
    }

    /// Makes `out` the columns of the group whose accumulator is the row's value. False if that
    /// group has no rows left.
    pub fn finish<'a>(
        &'a self,
        row: Row<'a>,
        (accumulator, scope): (&mut Accumulator<'a>, &mut Scope<'a>),
        out: &mut Vec<u8>,
    ) -> Result<bool, String> {
        accumulator.load(row.value)?;
        accumulator.take_results(&mut scope.results)?;
        if self.row_count.is_some_and(|index| matches!(scope.results[index], Value::Integer(..=0)))
        {
            return Ok(false);
        }
        scope.enter(row);
        self.projection.write(scope, out).map(|()| true)
    }
}
