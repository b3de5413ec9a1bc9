//! A reader's thread that finds partitions' leaders, and sees that each leader has a fetcher.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use super::fetcher;
use super::state::{FetchState, Shared};
use crate::brokers::{Brokers, Leaders};
use crate::error::RequestError;
use crate::{Partition, lock};

const SILENCE: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(super) fn run(shared: &Arc<Shared>) {
    let (mut brokers, mut pause) = (Brokers::new(shared.access.clone()), SHORTEST_PAUSE);
    loop {
        let is_idle =
            |state: &mut FetchState| !state.is_closed && state.leaderless().next().is_none();
        let state = shared.changed.wait_while(lock(&shared.state), is_idle);
        let state = state.unwrap_or_else(PoisonError::into_inner);
        if state.is_closed {
            return;
        }
        let (wanted, last_start) =
            (state.leaderless().cloned().collect::<Vec<_>>(), state.last_start);
        drop(state);
        let topics: BTreeSet<&str> = wanted.iter().map(|(topic, _)| &**topic).collect();
        let found = brokers.leaders(Some(topics), SILENCE);

        let mut state = lock(&shared.state);
        match found {
            Ok(found) => wanted.into_iter().for_each(|one| settle(shared, &mut state, one, &found)),
            Err(failure) => {
                let cause = failure.into_error().to_string();
                tracing::debug!("looking for leaders again: {cause}");
                wanted.iter().for_each(|partition| note_trouble(&mut state, partition, &cause));
            }
        }
        shared.changed.notify_all();
        shared.arrived.notify_all();
        let has_found_all = state.leaderless().next().is_none();
        pause = if has_found_all { SHORTEST_PAUSE } else { (2 * pause).min(LONGEST_PAUSE) };
        let has_no_news =
            |state: &mut FetchState| !state.is_closed && state.last_start == last_start;
        drop(shared.changed.wait_timeout_while(state, pause, has_no_news));
    }
}

fn note_trouble(state: &mut FetchState, partition: &Partition, cause: &str) {
    state
        .positions
        .get_mut(partition)
        .into_iter()
        .for_each(|position| position.note_trouble(cause));
}

fn settle(
    shared: &Arc<Shared>,
    state: &mut FetchState,
    partition: Partition,
    found: &BTreeMap<String, Leaders>,
) {
    let (topic, number) = &partition;
    let Some(position) = state.positions.get_mut(&partition) else { return };
    let leader = match found.get(&**topic) {
        Some(Ok(leaders)) => leaders.get(*number as usize),
        Some(Err(RequestError::Final(error))) => return state.fail(partition, error.clone()),
        _ => None,
    };
    match leader {
        Some(Some(leader)) => match fetcher::ensure(shared, state, &leader.address) {
            Ok(()) => drop(state.leaders.insert(partition, leader.clone())),
            Err(error) => state.fail(partition, error),
        },
        Some(None) => {
            position.note_trouble(&format!("partition {number} of {topic:?} has no leader"))
        }
        // It has been deleted, or is being made. What that means is for the caller to judge.
        None => position.trouble = None,
    }
}
