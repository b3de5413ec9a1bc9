//! A step's `where` or `select`, in the place of a function.

use brooklet_record::batch::{Column, Row};
use brooklet_record::limits::OUTPUT_BYTES_PER_INPUT;
use brooklet_record::time::Time;
use brooklet_sql::{Clause, Query, Scope};

use super::{
    Accumulators, Crash, DistinctValues, Event, Failure, Function, Groups, Outputs, Processed,
    Records,
};

pub struct Sql {
    query: Query,
    is_condition: bool,
}

/// What a record gives.
enum Given {
    Nothing,
    Itself,
    Written,
}

impl Sql {
    pub fn new(clause: &Clause) -> Result<Sql, String> {
        let query =
            clause.compile().map_err(|mistake| format!("cannot start: {}", mistake.message))?;
        Ok(Sql { query, is_condition: clause.is_condition })
    }

    fn each_row<'a>(
        &self,
        Records { batch, topics }: Records<'a>,
        mut evaluate: impl FnMut(Row<'a>, &mut Scope<'a>, &mut Vec<u8>) -> Result<Given, String>,
    ) -> Result<Outputs, Crash> {
        let room = if self.is_condition { 0 } else { batch.bytes() };
        let (mut outputs, mut values) = (Outputs::default(), Column::with_room(batch.len(), room));
        let (mut scope, mut written) = (Scope::new(topics), Vec::new());
        for (index, row) in (0..).zip(batch.rows()) {
            check_room(&values, &scope)?;
            match evaluate(row, &mut scope, &mut written) {
                Ok(Given::Nothing) => continue,
                Ok(Given::Itself) => values.push(None),
                Ok(Given::Written) => values.push(Some(&written)),
                Err(message) => {
                    outputs.failures.push(Failure { index, message });
                    continue;
                }
            }
            outputs.parents.push(index);
        }
        Ok(Outputs { values: (!self.is_condition).then_some(values), ..outputs })
    }

    fn fold_groups(
        &self,
        stored: &Column,
        records: Records<'_>,
        groups: &Groups,
        mut values: Option<&mut dyn DistinctValues>,
    ) -> Result<Accumulators, Crash> {
        const KEPT_APART: &str = "the planner keeps values apart only in windows that can";
        let (mut accumulator, mut scope) = (self.query.accumulator(), Scope::new(records.topics));
        let accumulators = Column::with_room(stored.len(), stored.data().len());
        let (mut folded, mut written) =
            (Accumulators { accumulators, ..Default::default() }, Vec::new());
        for (group, (stored, rows)) in stored.iter().zip(groups.iter()).enumerate() {
            let mut note = |aggregate, value: &[u8], sign| {
                values.as_mut().expect(KEPT_APART).note(group, aggregate, value, sign)
            };
            let (loaded, mut has_changed) = (accumulator.load(stored), false);
            for &index in rows {
                check_room(&folded.accumulators, &scope)?;
                let row = records.batch.row(index as usize);
                match loaded.clone().and_then(|()| accumulator.add(row, &mut scope, &mut note)) {
                    Ok(()) => has_changed = true,
                    Err(message) => folded.failures.push(Failure { index, message }),
                }
            }
            if has_changed {
                accumulator.store(&mut written).map_err(Crash::malformed)?;
            }
            folded.accumulators.push(if has_changed { Some(&written) } else { stored });
        }
        Ok(folded)
    }
}

/// A call that has grown too large is thereby run again, one record at a time.
fn check_room(given: &Column, scope: &Scope<'_>) -> Result<(), Crash> {
    if given.data().len() <= OUTPUT_BYTES_PER_INPUT.get() && !scope.is_overdue() {
        return Ok(());
    }
    Err(Crash::new("it takes too much work for all of its windows".into()))
}

impl Function for Sql {
    fn call_bytes(&self) -> usize {
        4 << 20
    }

    fn transform(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        let query = &self.query;
        self.each_row(records, |row, scope, out| match self.is_condition {
            true => query
                .passes(row, scope)
                .map(|passes| if passes { Given::Itself } else { Given::Nothing }),
            false if row.value.is_none() && row.partner.is_none() => Ok(Given::Itself),
            false => query.project(row, scope, out).map(|()| Given::Written),
        })
    }

    fn join(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        self.transform(records)
    }

    fn fold(
        &mut self,
        stored: &Column,
        records: Records<'_>,
        groups: &Groups,
    ) -> Result<Accumulators, Crash> {
        self.fold_groups(stored, records, groups, None)
    }

    fn fold_distinct(
        &mut self,
        stored: &Column,
        records: Records<'_>,
        groups: &Groups,
        values: &mut dyn DistinctValues,
    ) -> Result<Accumulators, Crash> {
        self.fold_groups(stored, records, groups, Some(values))
    }

    fn merge(&mut self, stored: &Column, ends: &[u32]) -> Result<Accumulators, Crash> {
        let (mut whole, mut part) = (self.query.accumulator(), self.query.accumulator());
        let (mut merged, mut written, mut start) = (Accumulators::default(), Vec::new(), 0);
        for (index, end) in (0..).zip(ends) {
            let mut run =
                (std::mem::replace(&mut start, *end)..*end).map(|it| stored.get(it as usize));
            let outcome = (whole.load(run.next().flatten()))
                .and_then(|()| {
                    run.try_for_each(|it| part.load(it).and_then(|()| whole.merge(&mut part)))
                })
                .and_then(|()| whole.store(&mut written));
            merged.accumulators.push(outcome.is_ok().then_some(&written));
            merged.failures.extend(outcome.err().map(|message| Failure { index, message }));
        }
        Ok(merged)
    }

    fn finish(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        let mut accumulator = self.query.accumulator();
        self.each_row(records, |row, scope, out| {
            let has_rows = self.query.finish(row, (&mut accumulator, scope), out)?;
            Ok(if has_rows { Given::Written } else { Given::Nothing })
        })
    }

    fn process(
        &mut self,
        _: &Column,
        _: Records<'_>,
        _: &[Event],
        _: Time,
    ) -> Result<Processed, Crash> {
        Err(Crash::malformed("SQL is no process"))
    }
}
