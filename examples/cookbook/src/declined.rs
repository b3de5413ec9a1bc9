use brooklet_sdk::prelude::*;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Approved,
    Declined,
}

#[derive(Deserialize)]
pub struct Payment {
    status: Status,
}

#[derive(Deserialize)]
pub struct Rule {
    declines: usize,
    within: Span,
}

/// The times of one card's declines since its last success, and when to forget them.
#[derive(Default, Serialize, Deserialize)]
pub struct Declines {
    times: Vec<i64>,
    expiry: Option<i64>,
}

impl Process for Declines {
    type Input = (Payment, Params<Rule>);
    type Output = Value;

    fn on_record(&mut self, input: Self::Input, context: &mut Context<Value>) -> Result<()> {
        let ((payment, rule), time) = (input, context.time());
        if let Some(expiry) = self.expiry.take() {
            context.cancel_timer(Timer::Event(expiry));
        }
        self.times.retain(|declined| time - declined <= rule.within.millis());
        match payment.status {
            Status::Declined => {
                let expiry = time + rule.within.millis();
                self.times.push(time);
                self.expiry = Some(expiry);
                context.set_timer(Timer::Event(expiry));
            }
            Status::Approved => {
                let declined = std::mem::take(&mut self.times);
                if declined.len() >= rule.declines {
                    let card = context.key();
                    context.emit(json!({ "card": card, "declined": declined, "approved": time }));
                }
            }
        }
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, _: &mut Context<Value>) -> Result<()> {
        *self = Self::default();
        Ok(())
    }
}
