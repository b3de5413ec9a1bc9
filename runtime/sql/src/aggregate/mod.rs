//! The aggregates of a `select`.
//!
//! An accumulator is a map from each aggregate, as it is written, to its state. So columns may come
//! and go: one that an accumulator lacks began too late for it, and is null.

mod exact_sum;
mod extreme;
mod state;
mod stored;

use brooklet_record::batch::Row;
use rmp::encode::ByteBuf;

pub(crate) use self::extreme::Contest;
pub(crate) use self::state::Measure;
use self::state::State;
use self::stored::{Reader, Writer};
use crate::expr::Expr;
use crate::scope::{Scope, Slots};
use crate::value::{Decimal, Outcome, Value};

/// What becomes of each value that an aggregate has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Values {
    Forgotten,
    /// For `DISTINCT`, or so that an extreme can be retracted.
    InAccumulator,
    /// The engine keeps them under this number, and the accumulator only counts them.
    Apart(u32),
}

/// Takes an aggregate's number, a value's identity and 1, or -1 to take that value out. It returns
/// whether that was the value's first occurrence in the group, or its last.
pub type NoteValue<'a> = dyn FnMut(u32, &[u8], i64) -> bool + 'a;

#[derive(Debug)]
pub(crate) struct Aggregate {
    pub(crate) name: String,
    pub(crate) measure: Measure,
    pub(crate) values: Values,
    arguments: Vec<Expr>,
    filter: Option<Expr>,
    empty: State<'static>,
    /// Where its only argument is a whole field, it has no filter, and it keeps no values.
    slot: Option<usize>,
}

impl Aggregate {
    pub(crate) fn new(
        name: String,
        (measure, values): (Measure, Values),
        arguments: Vec<Expr>,
        filter: Option<Expr>,
    ) -> Aggregate {
        let empty = match values {
            Values::InAccumulator => State::Values(Default::default()),
            _ => measure.empty(),
        };
        let slot = match (&arguments[..], &filter) {
            ([Expr::Field(slot, path)], None) if path.is_empty() && values == Values::Forgotten => {
                Some(*slot)
            }
            _ => None,
        };
        Aggregate { name, measure, values, arguments, filter, empty, slot }
    }

    /// Null where the record has nothing to add.
    #[inline]
    fn input<'a>(&'a self, scope: &Scope<'a>) -> Outcome<'a> {
        if let Some(filter) = &self.filter
            && filter.truth(scope)? != Some(true)
        {
            return Ok(Value::Null);
        }
        match &self.arguments[..] {
            [] => Ok(Value::Bool(true)),
            [only] => match only.value(scope)? {
                Value::Null => Ok(Value::Null),
                value => self.measure.prepare(value),
            },
            [given, rank, ..] => Ok(match [rank.value(scope)?, given.value(scope)?] {
                [Value::Null, _] | [_, Value::Null] => Value::Null,
                pair => Value::List(pair.into()),
            }),
        }
    }

    fn blame(&self, problem: String) -> String {
        format!("{}: {problem}", self.name)
    }
}

/// One group's states. It is used again for each group of a call.
pub struct Accumulator<'a> {
    aggregates: &'a [Aggregate],
    slots: &'a Slots,
    states: Vec<Option<State<'a>>>,
    inputs: Vec<Value<'a>>,
    /// By slot.
    numbers: Vec<Option<Decimal>>,
    identity: Vec<u8>,
}

impl<'a> Accumulator<'a> {
    pub(crate) fn new(aggregates: &'a [Aggregate], slots: &'a Slots) -> Accumulator<'a> {
        Accumulator {
            aggregates,
            slots,
            states: Vec::new(),
            inputs: Vec::new(),
            numbers: Vec::new(),
            identity: Vec::new(),
        }
    }

    /// Goes on from what was stored, or begins with nothing.
    pub fn load(&mut self, stored: Option<&'a [u8]>) -> Result<(), String> {
        self.states.clear();
        // Any later record has the key's fields too.
        let is_begun = |it: &Aggregate| stored.is_none() || it.measure == Measure::First;
        self.states.extend(self.aggregates.iter().map(|it| is_begun(it).then(|| it.empty.clone())));
        let Some(mut stored) = stored.map(Reader) else { return Ok(()) };
        let mut read = || {
            for position in 0..stored.map()? as usize {
                let name = stored.name()?;
                let is_it = |index: &usize| {
                    self.aggregates.get(*index).is_some_and(|it| it.name.as_bytes() == name)
                };
                match Some(position)
                    .filter(is_it)
                    .or_else(|| (0..self.aggregates.len()).find(is_it))
                {
                    Some(index) => {
                        self.states[index] = Some(stored.state(&self.aggregates[index].empty)?)
                    }
                    None => stored.skip()?,
                }
            }
            Some(())
        };
        read().ok_or_else(|| "the stored accumulator is not one of a select".into())
    }

    /// Adds a record, or takes a retracted one back out. One that fails changes nothing.
    #[inline]
    pub fn add(
        &mut self,
        row: Row<'a>,
        scope: &mut Scope<'a>,
        note: &mut NoteValue<'_>,
    ) -> Result<(), String> {
        scope.find_fields(self.slots, [row.value, None])?;
        if !row.stamp.retracted && self.add_short_numbers(scope).is_some() {
            return Ok(());
        }
        scope.enter(row);
        self.add_values(scope, if row.stamp.retracted { -1 } else { 1 }, note)
    }

    /// The commonest case by far: counts, sums and extremes of fields that hold short numbers. Each
    /// field is read once, and no value is built. None, with nothing changed, in any other case.
    fn add_short_numbers(&mut self, scope: &Scope<'a>) -> Option<()> {
        self.numbers.clear();
        self.numbers
            .extend(scope.fields.iter().map(|field| Decimal::of_short(field.as_ref()?.0.raw())));
        let number = |aggregate: &Aggregate| self.numbers[aggregate.slot?];
        for (aggregate, state) in self.aggregates.iter().zip(&self.states) {
            let is_short = match state.as_ref()? {
                State::Count(_) if aggregate.arguments.is_empty() => aggregate.filter.is_none(),
                State::Count(_) | State::Extreme(_) => number(aggregate).is_some(),
                State::Sum(sum) => sum.has_room_for(number(aggregate)?),
                State::First(first) => !first.is_null(),
                _ => false,
            };
            is_short.then_some(())?;
        }
        for (aggregate, state) in self.aggregates.iter().zip(self.states.iter_mut().flatten()) {
            match (state, number(aggregate), aggregate.measure) {
                (State::Count(count), ..) => *count += 1,
                (State::Sum(sum), Some(number), _) => sum.add_short(number),
                (State::Extreme(extreme), Some(number), Measure::Extreme(contest)) => {
                    extreme.add_exact(contest, number)
                }
                _ => {}
            }
        }
        Some(())
    }

    fn add_values(
        &mut self,
        scope: &Scope<'a>,
        sign: i64,
        note: &mut NoteValue<'_>,
    ) -> Result<(), String> {
        self.inputs.clear();
        for (aggregate, state) in self.aggregates.iter().zip(&self.states) {
            let input = aggregate.input(scope).map_err(|problem| aggregate.blame(problem))?;
            if let Some(state) = state.as_ref().filter(|_| !input.is_null()) {
                state.check(&input, sign).map_err(|problem| aggregate.blame(problem))?;
            }
            self.inputs.push(input);
        }
        for ((aggregate, state), input) in
            self.aggregates.iter().zip(&mut self.states).zip(self.inputs.drain(..))
        {
            let Some(state) = state.as_mut().filter(|_| !input.is_null()) else { continue };
            if let Values::Apart(number) = aggregate.values {
                input.identify(&mut self.identity);
                if !note(number, &self.identity, sign) {
                    continue;
                }
            }
            state.add(aggregate.measure, input, sign);
        }
        Ok(())
    }

    /// Takes in what `other` holds.
    pub fn merge(&mut self, other: &mut Accumulator<'a>) -> Result<(), String> {
        for ((aggregate, state), other) in
            self.aggregates.iter().zip(&mut self.states).zip(other.states.drain(..))
        {
            match (state.as_mut(), other) {
                (Some(state), Some(other)) => {
                    state.merge(aggregate.measure, other).map_err(|it| aggregate.blame(it))?
                }
                _ => *state = None,
            }
        }
        Ok(())
    }

    /// Makes `out` what [`Self::load`] takes.
    pub fn store(&self, out: &mut Vec<u8>) -> Result<(), String> {
        out.clear();
        let mut writer = Writer(ByteBuf::from_vec(std::mem::take(out)));
        writer.map(self.states.iter().flatten().count());
        for (aggregate, state) in self.aggregates.iter().zip(&self.states) {
            if let Some(state) = state {
                writer.text(&aggregate.name).state(state)?;
            }
        }
        *out = writer.0.into_vec();
        Ok(())
    }

    pub(crate) fn take_results(&mut self, results: &mut Vec<Value<'a>>) -> Result<(), String> {
        results.clear();
        for (aggregate, state) in self.aggregates.iter().zip(self.states.drain(..)) {
            let result = state.map_or(Ok(Value::Null), |state| state.result(aggregate.measure));
            results.push(result.map_err(|problem| aggregate.blame(problem))?);
        }
        Ok(())
    }
}
