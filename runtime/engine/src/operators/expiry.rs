//! `ttl`: forgets a key once the watermark has moved that far since the key was last touched.
//!
//! A touch only rewrites the key's deadline. The index keeps the deadline that it was given first,
//! and a key that turns out to have been touched since is put back under its new one.

use brooklet_plan::Ttl;
use brooklet_record::batch::Batch;
use brooklet_record::time::Time;
use foldhash::fast::RandomState;
use hashbrown::HashMap;

use super::{Context, Operator, Stop};
use crate::Progress;
use crate::state::space::{Area, Space, StateKey};

pub(super) struct Expiring {
    pub(super) operator: Box<dyn Operator>,
    pub(super) space: Space,
    pub(super) ttl: Ttl,
}

impl Expiring {
    fn deadline_of(&self, key: &[u8]) -> StateKey {
        self.space.area(Area::Touched).raw(key)
    }

    fn index_entry(&self, key: &[u8], deadline: Time) -> StateKey {
        self.space.area(Area::Expiry).time(deadline).raw(key)
    }

    /// Deals with the first entry of the index, whose deadline the watermark has reached.
    fn expire(&mut self, key: &[u8], deadline: Time, cx: &mut Context<'_>) -> Result<(), Stop> {
        match self.deadline_of(key).get_time(cx.state)? {
            Some(later) if later > deadline => cx.state.put(&self.index_entry(key, later), &[])?,
            _ if self.operator.forget(key, self.ttl.due_at(deadline), cx)? => {
                cx.state.delete(&self.deadline_of(key))?
            }
            _ => return Ok(()),
        }
        Ok(cx.state.delete(&self.index_entry(key, deadline))?)
    }
}

impl Operator for Expiring {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        // A record whose key has expired by its watermark must wait until the key is forgotten.
        let keys = input.keys.clone();
        let mut deadlines: HashMap<&[u8], Time, RandomState> = HashMap::default();
        let mut touches = Vec::with_capacity(input.len());
        for (key, stamp) in keys.iter().map(Option::unwrap_or_default).zip(&input.stamps) {
            let known = match deadlines.get(key) {
                Some(deadline) => Some(*deadline),
                None => self.deadline_of(key).get_time(cx.state)?,
            };
            if known.is_some_and(|it| self.ttl.due_at(it) <= stamp.watermark) && !touches.is_empty()
            {
                break;
            }
            // Only a delete that is its partition's first record has no clock.
            let touched = if stamp.clock == Time::NONE { stamp.time } else { stamp.clock };
            let deadline = (touched + self.ttl.stored).max(known.unwrap_or(Time::NONE));
            deadlines.insert(key, deadline);
            touches.push((key, deadline, known));
        }
        let handled = if touches.len() == input.len() {
            self.operator.receive(input, cx)?
        } else {
            self.operator.receive(&mut input.rows().take(touches.len()).collect(), cx)?
        };
        for (key, deadline, known) in touches.into_iter().take(handled) {
            if known.is_none() {
                cx.state.put(&self.index_entry(key, deadline), &[])?;
            }
            if known != Some(deadline) {
                self.deadline_of(key).put_time(cx.state, deadline)?;
            }
        }
        Ok(handled)
    }

    fn advance(&mut self, progress: Progress, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let index = self.space.area(Area::Expiry);
        // The end of the input closes everything by itself.
        let reached = self.ttl.stored_as(progress.watermark).finite().unwrap_or(i64::MIN);
        let Some((deadline, _)) = index.range(cx.state, i64::MIN..=reached, 1)?.pop() else {
            return self.operator.advance(progress, cx);
        };
        let watermark = self.ttl.due_at(Time(deadline));
        match self.operator.advance(Progress { watermark, idle: false }, cx)? {
            0 => {}
            done => return Ok(done),
        }
        let expired = index.range(cx.state, deadline..=deadline, cx.limit.min(256))?;
        for (_, found) in &expired {
            self.expire(&found.rest, Time(deadline), cx)?;
        }
        Ok(expired.len())
    }

    fn outgoing(&self, incoming: Progress, cx: &Context<'_>) -> Progress {
        self.operator.outgoing(incoming, cx)
    }

    fn deadline(&self) -> Option<Time> {
        self.operator.deadline()
    }
}
