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
        let within = memory.within.millis();
        if context.time() + within < context.clock() {
            return context
                .late("that is more than \"within\", so it may repeat a forgotten record");
        }
        // The record's time decides. The timer trails the watermark, and only frees the state.
        if self.until.is_some_and(|until| context.time() <= until) {
            return Ok(());
        }
        let until = context.time() + within;
        if let Some(earlier) = self.until.replace(until) {
            context.cancel_timer(Timer::Event(earlier + within));
        }
        context.set_timer(Timer::Event(until + within));
        context.emit(payload);
        Ok(())
    }

    /// A key is forgotten once every duplicate that could still come would be late.
    fn on_timer(&mut self, timer: Timer, context: &mut Context<Payload>) -> Result<()> {
        let within = context.params::<Memory>()?.within.millis();
        match self.until.map(|until| until + within) {
            // An earlier revision set it, with a shorter `within`.
            Some(due) if due > timer.time() => context.set_timer(Timer::Event(due)),
            _ => *self = Dedupe::default(),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use brooklet_sdk::Late;

    use super::*;

    fn memory() -> Memory {
        Memory { within: Span::from_millis(30_000) }
    }

    #[test]
    fn a_key_passes_again_after_its_period() {
        let mut dedupe = Dedupe::default();
        let contexts = [1000, 500, 31_000, 31_001].map(|time| {
            let mut context = Sample::new().time(time).context();
            dedupe.on_record((None, Params::new(memory())), &mut context).unwrap();
            context
        });
        assert_eq!(contexts.each_ref().map(|context| context.emitted().len()), [1, 0, 0, 1]);
        let moved =
            [TimerChange::Cancel(Timer::Event(61_000)), TimerChange::Set(Timer::Event(91_001))];
        assert_eq!(contexts[3].timer_changes(), moved);
    }

    #[test]
    fn a_record_is_late_only_once_its_original_may_be_forgotten() {
        let is_late = |clock| {
            let mut context = Sample::new().time(0).clock(clock).context();
            let outcome = Dedupe::default().on_record((None, Params::new(memory())), &mut context);
            outcome.is_err_and(|error| error.is::<Late>())
        };
        assert_eq!([30_000, 30_001].map(is_late), [false, true]);
    }

    #[test]
    fn a_timer_that_comes_too_soon_forgets_nothing() {
        let mut dedupe = Dedupe { until: Some(30_000) };
        let mut context = Sample::new().params(memory()).context();
        dedupe.on_timer(Timer::Event(30_000), &mut context).unwrap();
        assert_eq!(context.timer_changes(), [TimerChange::Set(Timer::Event(60_000))]);
        dedupe.on_timer(Timer::Event(60_000), &mut context).unwrap();
        assert_eq!(dedupe.until, None);
    }
}
