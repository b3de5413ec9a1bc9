//! What one aggregate keeps for one group.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use brooklet_json::Json;
use datasketches::ddsketch::{DdSketch, DdSketchBuilder, StoreKind};
use datasketches::hash::value::raw_bytes;
use datasketches::hll::{HllSketch, HllType, HllUnion};

use super::exact_sum::{Spread, Sum};
use super::extreme::{Contest, Extreme};
use crate::value::{Ordered, Outcome, Value};

/// 4,096 registers, for a standard error of 1.6%.
const REGISTER_BITS: u8 = 12;
/// Just under 1%, which rounding would pass at a bucket's edge.
const QUANTILE_ERROR: f64 = 0.0099;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Measure {
    Count,
    Sum,
    Average,
    Deviation,
    Extreme(Contest),
    DistinctCount,
    Quantile(f64),
    /// A field of the key, which is the same in every record.
    First,
}

#[derive(Clone, Debug)]
pub(super) enum State<'a> {
    Count(i64),
    Sum(Sum),
    Spread(Spread),
    Extreme(Extreme<'a>),
    First(Value<'a>),
    /// Each value with how often it occurs: for `DISTINCT`, or so that an extreme can be retracted.
    Values(BTreeMap<Ordered<'a>, i64>),
    Distinct(Box<HllSketch>),
    Quantiles(Box<DdSketch>),
}

impl Measure {
    pub(super) fn empty(self) -> State<'static> {
        const FIXED: &str = "the sketch's settings are fixed";
        match self {
            Measure::Count => State::Count(0),
            Measure::Sum | Measure::Average => State::Sum(Sum::default()),
            Measure::Deviation => State::Spread(Spread::default()),
            Measure::Extreme(_) => State::Extreme(Extreme::default()),
            Measure::First => State::First(Value::Null),
            Measure::DistinctCount => {
                State::Distinct(HllSketch::new(REGISTER_BITS, HllType::Hll4).expect(FIXED).into())
            }
            Measure::Quantile(_) => State::Quantiles(
                DdSketchBuilder::new(QUANTILE_ERROR)
                    .store(StoreKind::Sparse)
                    .build()
                    .expect(FIXED)
                    .into(),
            ),
        }
    }

    /// An input as its state takes it.
    #[inline]
    pub(super) fn prepare(self, input: Value<'_>) -> Outcome<'_> {
        if !matches!(
            self,
            Measure::Sum | Measure::Average | Measure::Deviation | Measure::Quantile(_)
        ) {
            return Ok(input);
        }
        match input.number()? {
            // Any number of these can be added up, and squared.
            Value::Double(number) if number.is_nan() || number.abs() > 1e130 => {
                input.is_no("a number within ±1e130")
            }
            number => Ok(number),
        }
    }
}

impl<'a> State<'a> {
    /// Whether [`Self::add`] can take it. `sign` is -1 for a row that is retracted.
    #[inline]
    pub(super) fn check(&self, input: &Value<'_>, sign: i64) -> Result<(), String> {
        if let State::Sum(sum) = self { sum.check(input, sign) } else { Ok(()) }
    }

    #[inline]
    pub(super) fn add(&mut self, measure: Measure, input: Value<'a>, sign: i64) {
        match self {
            State::Count(count) => *count += sign,
            State::Sum(sum) => sum.add(&input, sign),
            State::Spread(spread) => spread.add(input.double().unwrap_or_default(), sign),
            State::Extreme(extreme) => {
                if let Measure::Extreme(contest) = measure {
                    extreme.add(contest, input);
                }
            }
            State::First(first @ Value::Null) => *first = input,
            State::First(_) => {}
            State::Values(values) => match values.entry(Ordered(input)) {
                Entry::Occupied(times) if times.get() + sign <= 0 => _ = times.remove(),
                Entry::Occupied(times) => *times.into_mut() += sign,
                Entry::Vacant(times) if sign > 0 => _ = times.insert(sign),
                Entry::Vacant(_) => {}
            },
            State::Distinct(sketch) => {
                let mut json = Vec::new();
                input.write_json(&mut json);
                let canonical = Json::parse(&json).and_then(Json::canonical_text).ok();
                let canonical = canonical.filter(|_| !json.starts_with(b"\""));
                sketch.update(raw_bytes::from_slice(canonical.as_deref().unwrap_or(&json)));
            }
            State::Quantiles(sketch) => sketch.update(input.double().unwrap_or_default()),
        }
    }

    pub(super) fn merge(&mut self, measure: Measure, other: State<'a>) -> Result<(), String> {
        match (&mut *self, other) {
            (State::Count(count), State::Count(more)) => *count += more,
            (State::Sum(sum), State::Sum(more)) => sum.merge(&more)?,
            (State::Spread(spread), State::Spread(more)) => spread.merge(&more),
            (State::Extreme(own), State::Extreme(more))
                if let Measure::Extreme(contest) = measure =>
            {
                own.merge(contest, more)
            }
            (_, State::First(first)) => self.add(measure, first, 1),
            (_, State::Values(values)) => {
                values.into_iter().for_each(|(it, times)| self.add(measure, it.0, times))
            }
            (State::Distinct(sketch), State::Distinct(more)) => {
                let mut union = HllUnion::new(REGISTER_BITS).map_err(|error| error.to_string())?;
                [&**sketch, &*more].into_iter().for_each(|part| union.update(part));
                **sketch = union.to_sketch(HllType::Hll4);
            }
            (State::Quantiles(sketch), State::Quantiles(more)) => {
                sketch.merge(&more).map_err(|error| error.to_string())?
            }
            _ => return Err("its states are of two kinds".into()),
        }
        Ok(())
    }

    pub(super) fn result(self, measure: Measure) -> Outcome<'a> {
        Ok(match (self, measure) {
            (State::Count(count), _) => count.into(),
            (State::Sum(sum), Measure::Average) if sum.count > 0 => {
                Value::Double(sum.total().double()? / sum.count as f64)
            }
            (State::Sum(sum), _) => sum.total(),
            (State::Spread(spread), _) => {
                spread.sample_deviation().map_or(Value::Null, Value::Double)
            }
            (State::Extreme(extreme), Measure::Extreme(contest)) => extreme.result(contest),
            (State::First(first), _) => first,
            (State::Values(values), _) => {
                let mut state = measure.empty();
                for Ordered(value) in values.into_keys() {
                    state.check(&value, 1)?;
                    state.add(measure, value, 1);
                }
                state.result(measure)?
            }
            (State::Distinct(sketch), _) => (sketch.composite_estimate().round() as i64).into(),
            (State::Quantiles(sketch), Measure::Quantile(rank)) => sketch
                .quantile(rank)
                .map_err(|error| error.to_string())?
                .map_or(Value::Null, Value::Double),
            (State::Extreme(_) | State::Quantiles(_), _) => Value::Null,
        })
    }
}
