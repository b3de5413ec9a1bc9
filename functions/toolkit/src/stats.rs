//! `stats`: count, sum, minimum, maximum and average of one field.

use brooklet_sdk::prelude::*;

use crate::field::Field;
use crate::number::Number;

#[derive(Deserialize)]
pub(crate) struct Measured {
    field: Field,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Stats {
    count: u64,
    sum: Number,
    min: Number,
    max: Number,
}

#[derive(Serialize)]
pub(crate) struct Summary {
    #[serde(flatten)]
    group: Group,
    #[serde(flatten)]
    stats: Stats,
    avg: f64,
}

impl Aggregate for Stats {
    type Input = (String, Params<Measured>);
    type Output = Option<Summary>;

    const STATE_PARAMS: &'static [&'static str] = &["field"];

    fn add(&mut self, (document, measured): Self::Input) -> Result<()> {
        let Some(number) = measured.field.number(&document)? else { return brooklet_sdk::skip() };
        self.merge(Stats { count: 1, sum: number.clone(), min: number.clone(), max: number })
    }

    fn finish(self, group: &Group) -> Result<Option<Summary>> {
        let avg = self.sum.to_float() / self.count as f64;
        Ok((self.count > 0).then(|| Summary { group: group.clone(), stats: self, avg }))
    }
}

impl Merge for Stats {
    const IN_ANY_ORDER: bool = true;

    fn merge(&mut self, later: Stats) -> Result<()> {
        if later.count == 0 {
            return Ok(());
        }
        self.sum = match self.count {
            0 => Number::default().plus(&later.sum)?,
            _ => self.sum.plus(&later.sum)?,
        };
        if self.count == 0 || later.min.compare(&self.min).is_lt() {
            self.min = later.min;
        }
        if self.count == 0 || later.max.compare(&self.max).is_gt() {
            self.max = later.max;
        }
        self.count += later.count;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use brooklet_sdk::Skipped;

    use super::*;

    fn stats(values: &[&str]) -> Result<Stats> {
        let (mut stats, params) =
            (Stats::default(), Params::<Measured>::from_json(json!({"field": "t"}))?);
        values
            .iter()
            .try_for_each(|value| stats.add((format!(r#"{{"t":{value}}}"#), params.clone())))?;
        Ok(stats)
    }

    fn summary(stats: Stats) -> String {
        serde_json::to_string(&stats.finish(&Sample::new().key("k").group()).unwrap()).unwrap()
    }

    #[test]
    fn a_null_field_is_skipped_and_an_empty_side_merges_away() {
        assert!(stats(&["null"]).err().unwrap().is::<Skipped>());
        let mut merged = stats(&["4", "1.5", "\"0.50\""]).unwrap();
        merged.merge(Stats::default()).unwrap();
        assert_eq!(
            summary(merged),
            r#"{"key":"k","count":3,"sum":6.0,"min":0.5,"max":4,"avg":2.0}"#
        );
        assert_eq!(summary(Stats::default()), "null");
    }

    #[test]
    fn integers_stay_exact_past_64_bits() {
        let summary = summary(stats(&["450000000000000000002", "450000000000000000001"]).unwrap());
        let exact = r#""sum":900000000000000000003,"min":450000000000000000001,"max":450000000000000000002"#;
        assert!(summary.contains(exact), "{summary}");
        assert!(stats(&[&"9".repeat(40)]).err().unwrap().to_string().contains("38 digits"));
    }

    #[test]
    fn a_field_that_is_no_number_fails() {
        let error = stats(&["\"twelve\""]).err().unwrap();
        assert_eq!(error.to_string(), r#"the field "t" is not a number: "twelve""#);
    }
}
