//! `dedupe`: the first record of each key, and none for a while after it.

use brooklet_sdk::prelude::*;

#[derive(Deserialize)]
pub(crate) struct Memory {
    within: Span,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Dedupe {
    /// The last time at which a record is a duplicate.
    until: Option<i64>,
}

type Payload = Option<Vec<u8>>;

impl Process for Dedupe {
    type Input = (Payload, Params<Memory>);
    type Output = Payload;

    fn on_record(
        &mut self,
        (payload, memory): Self::Input,
        context: &mut Context<Payload>,
    ) -> Result<()> {
        // The record's time decides. The timer trails the watermark, and only frees the state.
        if self.until.is_some_and(|until| context.time() <= until) {
            return Ok(());
        }
        let until = context.time() + memory.within.millis();
        if let Some(earlier) = self.until.replace(until) {
            context.cancel_timer(Timer::Event(earlier));
        }
        context.set_timer(Timer::Event(until));
        context.emit(payload);
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, _: &mut Context<Payload>) -> Result<()> {
        *self = Dedupe::default();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_passes_again_after_its_period() {
        let memory = Params::<Memory>::from_json(json!({"within": "30s"})).unwrap();
        let mut dedupe = Dedupe::default();
        let contexts = [1000, 500, 31_000, 31_001].map(|time| {
            let mut context = Sample::new().time(time).context();
            dedupe.on_record((None, memory.clone()), &mut context).unwrap();
            context
        });
        assert_eq!(contexts.each_ref().map(|context| context.emitted().len()), [1, 0, 0, 1]);
        let moved =
            [TimerChange::Cancel(Timer::Event(31_000)), TimerChange::Set(Timer::Event(61_001))];
        assert_eq!(contexts[3].timer_changes(), moved);
    }
}
