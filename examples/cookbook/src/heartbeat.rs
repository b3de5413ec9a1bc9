use brooklet_sdk::prelude::*;

#[derive(Deserialize)]
pub struct Patience {
    silence: Span,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Watchdog {
    last_beat: Option<i64>,
}

impl Process for Watchdog {
    type Input = (IgnoredAny, Params<Patience>);
    type Output = Value;

    fn on_record(&mut self, input: Self::Input, context: &mut Context<Value>) -> Result<()> {
        let silence = input.1.silence.millis();
        if let Some(earlier) = self.last_beat.replace(context.time()) {
            context.cancel_timer(Timer::Event(earlier + silence));
        }
        context.set_timer(Timer::Event(context.time() + silence));
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, context: &mut Context<Value>) -> Result<()> {
        // Taking the time leaves the default state, which is not stored.
        context.emit(json!({ "device": context.key(), "lastBeat": self.last_beat.take() }));
        Ok(())
    }
}
