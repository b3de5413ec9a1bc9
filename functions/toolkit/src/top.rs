//! `top`: the records with the highest values of one field.

use std::cmp::Ordering;

use brooklet_sdk::prelude::*;
use serde_json::value::RawValue;

use crate::field::Field;
use crate::number::Number;

const LONGEST: usize = 10_000;

#[derive(Deserialize)]
pub(crate) struct Ranking {
    field: Field,
    n: Length,
}

#[derive(Deserialize)]
#[serde(try_from = "i64")]
struct Length(usize);

impl TryFrom<i64> for Length {
    type Error = String;

    fn try_from(n: i64) -> Result<Length, String> {
        let length = usize::try_from(n).ok().filter(|n| (1..=LONGEST).contains(n));
        length.map(Length).ok_or_else(|| format!("{n} is not between 1 and {LONGEST}"))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Top {
    /// Kept here because a merge sees no parameters.
    n: usize,
    /// Best first.
    entries: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    score: Number,
    record: String,
}

impl Entry {
    /// Ties go by the record's text, so the result does not depend on the order of arrival.
    fn rank(&self, other: &Entry) -> Ordering {
        other.score.compare(&self.score).then_with(|| self.record.cmp(&other.record))
    }
}

#[derive(Serialize)]
pub(crate) struct Leaders {
    #[serde(flatten)]
    group: Group,
    top: Vec<Box<RawValue>>,
}

impl Aggregate for Top {
    type Input = (String, Params<Ranking>);
    type Output = Option<Leaders>;

    const STATE_PARAMS: &'static [&'static str] = &["field"];

    fn add(&mut self, (record, ranking): Self::Input) -> Result<()> {
        let Some(score) = ranking.field.number(&record)? else { return brooklet_sdk::skip() };
        let entry = Entry { score, record };
        let place = self.entries.partition_point(|held| held.rank(&entry).is_le());
        self.entries.insert(place, entry);
        self.n = ranking.n.0;
        self.entries.truncate(self.n);
        Ok(())
    }

    fn finish(self, group: &Group) -> Result<Option<Leaders>> {
        let entries = self.entries.into_iter().take(group.params::<Ranking>()?.n.0);
        let top: Vec<_> =
            entries.map(|entry| RawValue::from_string(entry.record)).collect::<Result<_, _>>()?;
        Ok((!top.is_empty()).then(|| Leaders { group: group.clone(), top }))
    }
}

impl Merge for Top {
    const IN_ANY_ORDER: bool = true;

    fn merge(&mut self, later: Top) -> Result<()> {
        self.n = self.n.max(later.n);
        self.entries.extend(later.entries);
        self.entries.sort_by(Entry::rank);
        self.entries.truncate(self.n);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn top(records: &[Value]) -> Top {
        let (mut top, params) =
            (Top::default(), Params::<Ranking>::from_json(json!({"field": "s", "n": 2})).unwrap());
        records.iter().for_each(|record| top.add((record.to_string(), params.clone())).unwrap());
        top
    }

    #[test]
    fn the_highest_are_kept_in_any_order_and_across_merges() {
        let mut records = [
            json!({"s": 5, "id": "b"}),
            json!({"s": 9}),
            json!({"s": 5, "id": "a"}),
            json!({"s": "1"}),
        ];
        let expected = json!({"key": "k", "top": [records[1], records[2]]});
        let group = Sample::new()
            .key("k")
            .params(Ranking { field: "s".to_owned().try_into().unwrap(), n: Length(2) })
            .group();
        for cut in 0..=records.len() {
            records.rotate_left(1);
            let mut merged = top(&records[..cut]);
            merged.merge(top(&records[cut..])).unwrap();
            assert_eq!(merged.entries.len(), 2);
            assert_eq!(json!(merged.finish(&group).unwrap()), expected);
        }
    }

    #[test]
    fn n_is_bounded() {
        for n in [-1, 0, 10_001] {
            let refusal =
                Params::<Ranking>::from_json(json!({"field": "s", "n": n})).err().unwrap();
            assert_eq!(
                refusal,
                format!("cannot use the parameter \"n\": {n} is not between 1 and 10000")
            );
        }
    }
}
