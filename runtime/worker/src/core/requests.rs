//! The requests that wait for the driver, and the answers that wait for their rules.

use std::collections::{BTreeMap, VecDeque};

use super::error::Result;
use super::protocol::{Answer, Purpose, Query, QueryId, Request};

#[derive(Default)]
pub(super) struct Requests {
    queue: VecDeque<Request>,
    queries: BTreeMap<Purpose, QueryState>,
    last_number: u64,
    /// Why the last query got no answer.
    pub(super) trouble: Option<String>,
}

enum QueryState {
    Asked(u64),
    Answered(brooklet_kafka::Result<Answer>),
}

impl Requests {
    pub(super) fn push(&mut self, request: Request) {
        self.queue.push_back(request);
    }

    pub(super) fn pop(&mut self) -> Option<Request> {
        self.queue.pop_front()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(super) fn clear(&mut self) {
        (self.queue, self.queries, self.trouble) = Default::default();
    }

    /// Drops the rest of a commit that has failed.
    pub(super) fn cancel_commit(&mut self) {
        use Request::{Commit, Flush, Produce, SendOffsets};
        self.queue.retain(|request| !matches!(request, Produce | Flush | SendOffsets(_) | Commit));
    }

    /// Replaces any earlier query of the purpose, whose answer is then dropped.
    pub(super) fn ask(&mut self, purpose: Purpose, query: Query) {
        self.ask_with(Request::Ask, purpose, query);
    }

    pub(super) fn ask_and_wait(&mut self, purpose: Purpose, query: Query) {
        self.ask_with(Request::AskAndWait, purpose, query);
    }

    fn ask_with(&mut self, request: fn(QueryId, Query) -> Request, purpose: Purpose, query: Query) {
        if query == Query::default() {
            self.queries.insert(purpose, QueryState::Answered(Ok(Answer::default())));
        } else {
            self.last_number += 1;
            self.queries.insert(purpose, QueryState::Asked(self.last_number));
            self.push(request((purpose, self.last_number), query));
        }
    }

    pub(super) fn forget(&mut self, purpose: Purpose) {
        self.queries.remove(&purpose);
    }

    /// Whether it has asked, and not yet taken the answer.
    pub(super) fn is_asking(&self, purpose: Purpose) -> bool {
        self.queries.contains_key(&purpose)
    }

    pub(super) fn receive(
        &mut self,
        (purpose, number): QueryId,
        answer: brooklet_kafka::Result<Answer>,
    ) {
        if matches!(self.queries.get(&purpose), Some(QueryState::Asked(it)) if *it == number) {
            self.trouble = answer.as_ref().err().map(ToString::to_string);
            self.queries.insert(purpose, QueryState::Answered(answer));
        }
    }

    /// None while there is none, or if Kafka gave none and may yet. The rule then asks again.
    pub(super) fn take_answer(&mut self, purpose: Purpose) -> Result<Option<Answer>> {
        match self.take_outcome(purpose) {
            Some(Err(error)) if error.is_users_mistake() => Err(error.into()),
            outcome => Ok(outcome.and_then(Result::ok)),
        }
    }

    /// For a query that was waited for, and that the worker cannot go on without.
    pub(super) fn require_answer(&mut self, purpose: Purpose) -> Result<Answer> {
        Ok(self.take_outcome(purpose).expect("the driver has waited for it")?)
    }

    fn take_outcome(&mut self, purpose: Purpose) -> Option<brooklet_kafka::Result<Answer>> {
        match self.queries.remove(&purpose)? {
            QueryState::Answered(outcome) => Some(outcome),
            asked => self.queries.insert(purpose, asked).and(None),
        }
    }
}
