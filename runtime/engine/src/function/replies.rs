//! The checks that a function's reply passes before the engine indexes or allocates by it.

use brooklet_plan::FunctionInfo;
use brooklet_record::batch::{Column, headers};
use brooklet_record::limits::{OUTPUTS_PER_INPUT, TIMERS_PER_KEY};
use brooklet_record::time::Time;

use super::{Accumulators, Crash, Failure, Outputs, Processed, TimerChange, TimerKind};

/// An output or a timer costs a guest a few bytes and the host a hundred. A call that gives more
/// than this is refused, and so run again on fewer records.
const ITEMS_PER_CALL: usize = 1 << 20;

fn require(holds: bool, problem: &str) -> Result<(), Crash> {
    if holds { Ok(()) } else { Err(Crash::malformed(problem)) }
}

fn check_failures(failures: &[Failure], count: usize) -> Result<(), Crash> {
    let in_range = failures.iter().all(|failure| (failure.index as usize) < count);
    require(in_range, "an error names a record that the call did not hold")
}

impl Outputs {
    /// Checks the reply to a call of `rows` rows.
    pub fn check(&self, rows: usize, function: &FunctionInfo) -> Result<(), Crash> {
        let parents = &self.parents;
        require(
            parents.is_sorted() && parents.last().is_none_or(|last| (*last as usize) < rows),
            "an output names a record out of order, or one that the call did not hold",
        )?;
        require(
            rows <= 1 || parents.len() <= ITEMS_PER_CALL.max(OUTPUTS_PER_INPUT.get()),
            "it holds too many records for one call",
        )?;
        let columns = [&self.values, &self.keys, &self.headers];
        let lengths = (columns.into_iter().flatten().map(Column::len))
            .chain(self.times.as_ref().map(Vec::len))
            .chain(self.routes.as_ref().map(Vec::len));
        require({ lengths }.all(|length| length == parents.len()), "its columns differ in length")?;
        let mut cells = self.headers.iter().flat_map(Column::iter).flatten();
        require(cells.all(headers::is_well_formed), "an output's headers are cut short")?;
        let mut routes = self.routes.iter().flatten();
        require(
            routes.all(|route| usize::from(*route) <= function.outputs.len()),
            "a record goes to an output that the function did not declare",
        )?;
        require(
            function.changes_keys || self.keys.is_none(),
            "it sets keys, and did not declare that it may",
        )?;
        require(
            function.gives_many || parents.is_sorted_by(|a, b| a < b),
            "it gives several records for one, and did not declare that it may",
        )?;
        require(
            self.failures.is_sorted_by(|a, b| a.index < b.index),
            "its errors are out of order, or name a record twice",
        )?;
        check_failures(&self.failures, rows)
    }
}

impl Accumulators {
    /// `failable` counts the things that a failure may name.
    pub fn check(&self, groups: usize, failable: usize) -> Result<(), Crash> {
        require(self.accumulators.len() == groups, "it does not hold one accumulator a group")?;
        let in_range = self.skipped.iter().all(|row| (*row as usize) < failable);
        require(in_range, "it skips a record that the call did not hold")?;
        check_failures(&self.failures, failable)
    }
}

impl Processed {
    /// Checks the reply to a call of `rows` rows with `keys` states.
    pub fn check(&self, keys: usize, rows: usize, info: &FunctionInfo) -> Result<(), Crash> {
        require(self.states.len() == keys, "it does not hold one state a key")?;
        require(
            self.timers.is_sorted_by_key(|timer| timer.row)
                && self.timers.last().is_none_or(|last| (last.row as usize) < rows),
            "a timer names a record out of order, or one that the call did not hold",
        )?;
        require(
            self.timers.iter().all(|timer| timer.time.is_valid()),
            "a timer is outside the years 1 to 9999",
        )?;
        // One event may cancel all of its key's timers, and set as many again.
        if self.timers.len() > ITEMS_PER_CALL.max(2 * TIMERS_PER_KEY.get() as usize) {
            let reason = format!(
                "it changes {} timers at once, past the limit of {TIMERS_PER_KEY} a key; \
                 set fewer, or raise {}",
                self.timers.len(),
                TIMERS_PER_KEY.flag()
            );
            return Err(Crash::new(reason));
        }
        self.outputs.check(rows, info)?;
        let has_failed =
            |row| self.outputs.failures.binary_search_by_key(row, |it| it.index).is_ok();
        require(
            self.late.is_sorted() && self.late.iter().all(has_failed),
            "a late record is out of order, or is not among its errors",
        )?;
        let has_effects = |row: u32| {
            self.outputs.parents.binary_search(&row).is_ok()
                || self.timers.binary_search_by_key(&row, |timer| timer.row).is_ok()
        };
        require(
            !self.outputs.failures.iter().any(|failure| has_effects(failure.index)),
            "a record that failed also gives outputs or timers",
        )
    }
}

impl TimerChange {
    /// Reads changes as a guest gives them, one list a field.
    pub fn from_lists(
        rows: &[u32],
        kinds: &[u8],
        times: &[i64],
        sets: &[u8],
    ) -> Result<Vec<TimerChange>, Crash> {
        let lengths = [kinds.len(), times.len(), sets.len()];
        require(lengths == [rows.len(); 3], "its lists of timers differ in length")?;
        let change = |index: usize| {
            let kind = match kinds[index] {
                1 => TimerKind::Event,
                2 => TimerKind::Wall,
                other => return Err(Crash::malformed(format!("{other} is no kind of timer"))),
            };
            let (row, time) = (rows[index], Time(times[index]));
            Ok(TimerChange { row, kind, time, set: sets[index] != 0 })
        };
        (0..rows.len()).map(change).collect()
    }
}
