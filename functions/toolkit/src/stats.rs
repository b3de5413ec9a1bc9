//! `stats`: count, sum, minimum, maximum and average of one field.

use brooklet_sdk::prelude::*;

use crate::field::Field;

#[derive(Deserialize)]
pub(crate) struct Measured {
    field: Field,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Stats {
    count: u64,
    sum: f64,
    min: f64,
    max: f64,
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

    fn add(&mut self, (document, measured): Self::Input) -> Result<()> {
        match measured.field.number(&document)? {
            Some(number) => self.merge(Stats { count: 1, sum: number, min: number, max: number }),
            None => Ok(()),
        }
    }

    fn finish(self, group: &Group) -> Result<Option<Summary>> {
        let avg = self.sum / self.count as f64;
        Ok((self.count > 0).then(|| Summary { group: group.clone(), stats: self, avg }))
    }
}

impl Merge for Stats {
    fn merge(&mut self, later: Stats) -> Result<()> {
        if self.count == 0 {
            *self = later;
        } else if later.count > 0 {
            self.count += later.count;
            self.sum += later.sum;
            self.min = self.min.min(later.min);
            self.max = self.max.max(later.max);
        }
        if !self.sum.is_finite() {
            bail!("the sum is too large for a 64-bit float");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stats(documents: &[&str]) -> Result<Stats> {
        let (mut stats, params) =
            (Stats::default(), Params::<Measured>::from_json(json!({"field": "t"}))?);
        documents.iter().try_for_each(|&document| stats.add((document.into(), params.clone())))?;
        Ok(stats)
    }

    #[test]
    fn null_and_absent_fields_are_skipped() {
        let group = Sample::new().key("k").window(0, 10).group();
        let mut merged = stats(&[r#"{"t": 4}"#, r#"{"t": null}"#, r#"{"t": 1.0}"#]).unwrap();
        merged.merge(stats(&["{}"]).unwrap()).unwrap();
        let expected = json!({
            "key": "k", "windowStart": 0, "windowEnd": 10,
            "count": 2, "sum": 5.0, "min": 1.0, "max": 4.0, "avg": 2.5,
        });
        assert_eq!(json!(merged.finish(&group).unwrap()), expected);
        assert!(stats(&["{}"]).unwrap().finish(&group).unwrap().is_none());
    }

    #[test]
    fn a_field_that_is_no_number_fails() {
        let error = stats(&[r#"{"t": "12"}"#]).err().unwrap();
        assert_eq!(error.to_string(), r#"the field "t" is not a number: "12""#);
    }
}
