//! Runs aggregates.

use std::marker::PhantomData;
use std::rc::Rc;

use super::bindings::{Column, Folded, Groups, Kind, Outputs};
use super::column::{Payloads, runs};
use super::extras::{Extras, Input};
use super::host;
use super::module::{Calls, Export};
use super::payload::spellings_read;
use super::scope::Scope;
use super::shape::{Probe, Shape};
use super::spellings::Spellings;
use super::state::{self, Undo};
use super::writer::{Writer, failure};
use crate::{Aggregate, Group, Merge, Meta, Result, Retract, Skipped, bail};

type MergeFn<A> = fn(&mut A, A) -> Result<()>;
/// With whether it may come in any order.
type Merging<A> = (MergeFn<A>, bool);
type RetractFn<A, Input> = fn(&mut A, Input) -> Result<()>;

/// Finds [`Merge`] by method lookup, as `shape.rs` explains.
pub trait PickMerge<A> {
    fn merge(&self) -> Option<Merging<A>> {
        None
    }
}

impl<A> PickMerge<A> for Probe<A> {}

impl<A: Merge> PickMerge<A> for &Probe<A> {
    fn merge(&self) -> Option<Merging<A>> {
        Some((A::merge, A::IN_ANY_ORDER))
    }
}

/// Finds [`Retract`] in the same way.
pub trait PickRetract<A, Input> {
    fn retract(&self) -> Option<RetractFn<A, Input>> {
        None
    }
}

impl<A, Input> PickRetract<A, Input> for Probe<A> {}

impl<A: Retract> PickRetract<A, A::Input> for &Probe<A> {
    fn retract(&self) -> Option<RetractFn<A, A::Input>> {
        Some(A::retract)
    }
}

struct Folder<A: Aggregate, X, S> {
    merge: Option<MergeFn<A>>,
    retract: Option<RetractFn<A, A::Input>>,
    types: PhantomData<(X, S)>,
}

pub fn aggregate_returns<A: Aggregate>() -> Probe<A::Output> {
    Probe::NEW
}

pub fn aggregate<A: Aggregate<Input: Input<X>>, X: Extras, S: Shape<A::Output>>(
    merging: Option<Merging<A>>,
    retract: Option<RetractFn<A, A::Input>>,
    _: S,
) -> Export {
    let (merge, in_any_order) = merging.unzip();
    let folder = Folder::<A, X, S> { merge, retract, types: PhantomData };
    let mut export = Export::new::<X, S::Item>(Kind::Aggregate, S::GIVES_MANY, folder);
    export.declaration.merges = merge.is_some();
    export.declaration.retracts = retract.is_some();
    export.merges_in_any_order = in_any_order == Some(true);
    export.state_params = A::STATE_PARAMS;
    export
}

impl<A: Aggregate, X, S> Folder<A, X, S> {
    #[inline]
    fn apply(&self, accumulator: &mut A, input: A::Input, is_retracted: bool) -> Result<()> {
        match (is_retracted, self.retract) {
            (false, _) => accumulator.add(input),
            (true, Some(retract)) => retract(accumulator, input),
            (true, None) => {
                bail!("the function cannot retract a table's old row; implement Retract")
            }
        }
    }

    /// None if the run holds no accumulator.
    fn merge_run<'a>(
        &self,
        mut run: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Option<(A, Spellings)>> {
        let Some(first) = run.next() else { return Ok(None) };
        let (mut merged, mut spellings) = state::decode(Some(first))?;
        for later in run {
            let merge = self.merge.ok_or("the function cannot merge; implement Merge")?;
            let (later, later_spellings) = state::decode(Some(later))?;
            merge(&mut merged, later)?;
            spellings.append(later_spellings);
        }
        Ok(Some((merged, spellings)))
    }
}

fn store<A: Aggregate>(accumulator: &A, mut spellings: Spellings, column: &mut Column) {
    state::store(accumulator, &mut spellings, &mut column.data);
    column.end_cell();
}

impl<A: Aggregate<Input: Input<X>>, X: Extras, S: Shape<A::Output>> Calls for Folder<A, X, S> {
    fn fold(
        &self,
        scope: &Rc<Scope>,
        values: &Column,
        accumulators: &Column,
        groups: &Groups,
        retracted: &[u8],
    ) -> Folded {
        let payloads = Payloads::new(values);
        let read = |row| A::Input::of_row(payloads.get(row), scope, row);
        let is_retracted = |row: usize| retracted.get(row) == Some(&1);
        let mut folded = Folded { accumulators: Column::default(), failures: Vec::new() };
        let (mut undo, mut skipped) = (Undo::default(), Vec::new());

        for (group, run) in runs(&groups.ends).enumerate() {
            let rows = groups.rows[run].iter().map(|row| *row as usize);
            let stored = accumulators.get(group);
            let (mut accumulator, mut spellings) = match undo.begin::<A>(stored) {
                Ok(begun) => begun,
                Err(error) => {
                    folded.failures.extend(rows.map(|row| failure(row, &error)));
                    folded.accumulators.push(stored);
                    continue;
                }
            };
            let skipped_before = skipped.len();
            for row in rows {
                let input = read(row);
                if matches!(input, Ok(Some(_)))
                    && let Some(of_record) = spellings_read(|| [payloads.get(row)])
                {
                    state::absorb(&accumulator, &mut spellings, of_record);
                }
                let applied = match input {
                    Ok(Some(input)) => self.apply(&mut accumulator, input, is_retracted(row)),
                    Ok(None) => continue,
                    Err(error) => {
                        folded.failures.push(failure(row, &error));
                        continue;
                    }
                };
                match applied {
                    Ok(()) => undo.applied(row),
                    Err(error) if error.is::<Skipped>() => skipped.push(row as u32),
                    Err(error) => {
                        folded.failures.push(failure(row, &error));
                        undo.roll_back(&mut accumulator, |accumulator, row| {
                            read(row)?.map_or(Ok(()), |input| {
                                self.apply(accumulator, input, is_retracted(row))
                            })
                        });
                    }
                }
            }
            // A skipped record still makes its window, and holds its session open.
            if undo.has_changed() || skipped.len() > skipped_before {
                store(&accumulator, spellings, &mut folded.accumulators);
            } else {
                folded.accumulators.push(stored);
            }
        }
        host::skipped(&skipped);
        folded
    }

    fn merge(&self, accumulators: &Column, ends: &[u32]) -> Folded {
        let mut folded = Folded { accumulators: Column::default(), failures: Vec::new() };
        for (index, run) in runs(ends).enumerate() {
            match self.merge_run(run.filter_map(|row| accumulators.get(row))) {
                Ok(Some((merged, spellings))) => {
                    store(&merged, spellings, &mut folded.accumulators)
                }
                Ok(None) => folded.accumulators.push(None),
                Err(error) => {
                    folded.accumulators.push(None);
                    folded.failures.push(failure(index, &error));
                }
            }
        }
        folded
    }

    fn finish(&self, scope: &Rc<Scope>, accumulators: &Column) -> Outputs {
        let mut writer = Writer::new::<S::Item>(scope);
        for row in 0..accumulators.len() {
            writer.row(row, |writer| {
                let accumulator: A;
                (accumulator, writer.spellings) = state::decode(accumulators.get(row))?;
                S::write(
                    accumulator.finish(&Group(Meta { scope: scope.clone(), row }))?,
                    writer,
                    row,
                )
            });
        }
        writer.finish()
    }
}
