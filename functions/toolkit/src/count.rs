//! `count`: how many records, whatever they hold.

use brooklet_sdk::prelude::*;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Count {
    count: u64,
}

#[derive(Serialize)]
pub(crate) struct Counted {
    #[serde(flatten)]
    group: Group,
    count: u64,
}

impl Aggregate for Count {
    type Input = IgnoredAny;
    type Output = Counted;

    fn add(&mut self, _: IgnoredAny) -> Result<()> {
        self.count += 1;
        Ok(())
    }

    fn finish(self, group: &Group) -> Result<Counted> {
        Ok(Counted { group: group.clone(), count: self.count })
    }
}

impl Merge for Count {
    const IN_ANY_ORDER: bool = true;

    fn merge(&mut self, later: Count) -> Result<()> {
        self.count += later.count;
        Ok(())
    }
}

impl Retract for Count {
    fn retract(&mut self, _: IgnoredAny) -> Result<()> {
        self.count = self.count.checked_sub(1).ok_or("a row was retracted from an empty group")?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_emptied_group_counts_zero_and_has_no_window_fields() {
        let mut count = Count::default();
        count.add(IgnoredAny).unwrap();
        count.retract(IgnoredAny).unwrap();
        assert!(count.retract(IgnoredAny).is_err());
        let counted = count.finish(&Sample::new().key("a").group()).unwrap();
        assert_eq!(json!(counted), json!({"key": "a", "count": 0}));
    }
}
