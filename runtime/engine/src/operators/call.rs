//! A function call that needs no state: a map, a filter, an aggregate's finish or a join's pairing.
//!
//! The last two are apart from the operators that keep the windows and the waiting records, so
//! that a crash in a user's code never finds that state half changed.

use brooklet_plan::Call;
use brooklet_record::batch::{Batch, Column, Row};

use super::{Context, Operator, Stop};
use crate::function::Outputs;

pub(super) struct Caller {
    pub(super) call: Call,
    /// Its outputs that are read as tables, where a row that gives nothing is a delete.
    pub(super) tables: Vec<u16>,
}

impl Caller {
    /// What the function gave for `index` among its outputs.
    fn output<'a>(&self, outputs: &'a Outputs, index: usize, called: &'a Batch) -> Row<'a> {
        match self.call {
            Call::Where => Row {
                partner: called.row(outputs.parents[index] as usize).partner,
                ..outputs.row(index, called)
            },
            _ => outputs.row(index, called),
        }
    }

    /// What most calls give: new values or keys, or a choice among the records. Whole columns are
    /// then moved, and only those that the function left out are copied.
    fn in_columns(
        &self,
        Outputs { parents, values, keys, .. }: Outputs,
        input: &mut Batch,
    ) -> Batch {
        let nulls = |rows: usize| Column::from_iter((0..rows).map(|_| None));
        if values.is_some() {
            input.values = nulls(input.len());
        }
        if self.call != Call::Where {
            input.partners = nulls(input.len());
        }
        let is_each_once = parents.iter().copied().eq(0..input.len() as u32);
        let kept = if is_each_once { std::mem::take(input) } else { input.select(&parents) };
        Batch { values: values.unwrap_or(kept.values), keys: keys.unwrap_or(kept.keys), ..kept }
    }

    /// A deleted session or joined row has nothing to finish or combine.
    fn is_delete(&self, row: &Row<'_>) -> bool {
        matches!(self.call, Call::Finish | Call::Join)
            && row.value.is_none()
            && row.partner.is_none()
    }
}

impl Operator for Caller {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let has_deletes = matches!(self.call, Call::Finish | Call::Join)
            && input.rows().any(|row| self.is_delete(&row));
        let without_deletes: Option<Batch> =
            has_deletes.then(|| input.rows().filter(|row| !self.is_delete(row)).collect());
        let called = without_deletes.as_ref().unwrap_or(input);
        if called.is_empty() {
            return Ok(cx.pass_on(input));
        }
        let mut outputs = cx.call(self.call, called)?;
        let is_plain =
            outputs.headers.is_none() && outputs.times.is_none() && outputs.routes.is_none();
        if is_plain && outputs.failures.is_empty() && self.tables.is_empty() && !has_deletes {
            let rows = input.len();
            cx.given = self.in_columns(outputs, input);
            return Ok(rows);
        }
        let mut failures = std::mem::take(&mut outputs.failures);
        failures.sort_by_key(|failure| failure.index);
        failures.dedup_by_key(|failure| failure.index);
        let mut failures = failures.into_iter().peekable();

        cx.given = Batch::sized_like(called);
        let (mut parent, mut next) = (0, 0);
        for index in 0..input.len() {
            if has_deletes && self.is_delete(&input.row(index)) {
                cx.given.push(input.row(index));
                continue;
            }
            let own =
                next..next + outputs.parents[next..].iter().take_while(|of| **of == parent).count();
            if let Some(failure) = failures.next_if(|failure| failure.index == parent) {
                cx.fail(index, &input.row(index), failure.message);
            } else if !self.tables.is_empty() {
                // A row that moves to another output leaves the table that it was in.
                let kept = own.clone().next().map(|own| self.output(&outputs, own, called));
                for &output in &self.tables {
                    let mut row = kept
                        .filter(|row| {
                            row.stamp.output == output && row.value.or(row.partner).is_some()
                        })
                        .unwrap_or(Row { value: None, partner: None, ..input.row(index) });
                    row.stamp.output = output;
                    cx.given.push(row);
                }
            } else {
                own.clone().for_each(|own| cx.given.push(self.output(&outputs, own, called)));
            }
            (parent, next) = (parent + 1, own.end);
        }
        Ok(input.len())
    }
}
