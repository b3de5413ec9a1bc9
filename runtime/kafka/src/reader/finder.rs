//! A reader's thread that finds partitions' leaders, and sees that each leader has a fetcher.
//!
//! A leader that is frozen or cut off never says that it has been replaced. So leaders are looked up
//! not only after an error, but while a fetch is overdue, and now and then besides.

use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use super::fetcher;
use super::state::{FetchState, Shared, out_of_range};
use crate::brokers::{Brokers, Metadata};
use crate::error::RequestError;
use crate::{Partition, TopicUuid, lock};

const SILENCE: Duration = Duration::from_secs(5);
const FRESH_FOR: Duration = Duration::from_secs(4);
const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(super) fn run(shared: &Arc<Shared>) {
    let (mut brokers, mut pause) = (Brokers::new(shared.access.clone()), SHORTEST_PAUSE);
    loop {
        let is_idle = |state: &mut FetchState| {
            !state.is_closed && !state.doubts_leaders && state.leaderless().next().is_none()
        };
        let waited = shared.changed.wait_timeout_while(lock(&shared.state), FRESH_FOR, is_idle);
        let (mut state, waited) = waited.unwrap_or_else(PoisonError::into_inner);
        if state.is_closed {
            return;
        }
        state.doubts_leaders = false;
        if waited.timed_out() {
            let FetchState { leaders, positions, .. } = &mut *state;
            leaders.retain(|partition, _| positions.contains_key(partition));
        }
        let (wanted, last_start) =
            (Vec::from_iter(state.positions.keys().cloned()), state.last_start);
        drop(state);
        if wanted.is_empty() {
            continue;
        }
        let topics = Vec::from_iter(BTreeSet::from_iter(wanted.iter().map(|(topic, _)| &**topic)));
        let found = brokers.metadata(Some(&topics), SILENCE);

        let mut state = lock(&shared.state);
        match found {
            Ok(found) => wanted.into_iter().for_each(|one| settle(shared, &mut state, one, &found)),
            Err(failure) => {
                let cause = failure.into_error().to_string();
                tracing::debug!("looking for leaders again: {cause}");
                let FetchState { leaders, positions, .. } = &mut *state;
                let leaderless = positions.iter_mut().filter(|(it, _)| !leaders.contains_key(it));
                leaderless.for_each(|(_, position)| position.note_trouble(&cause));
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

fn settle(shared: &Arc<Shared>, state: &mut FetchState, partition: Partition, found: &Metadata) {
    let (topic, number) = &partition;
    let Some(position) = state.positions.get_mut(&partition) else { return };
    let leader = match found.get(&**topic) {
        Some(Ok(topic)) if TopicUuid::differ(topic.id, position.next.topic_id) => {
            state.leaders.remove(&partition);
            return state.fail(partition.clone(), out_of_range(&partition));
        }
        Some(Ok(topic)) => topic.leaders.get(*number as usize),
        Some(Err(RequestError::Final(error))) => return state.fail(partition, error.clone()),
        _ => None,
    };
    match (leader, state.leaders.get(&partition)) {
        (Some(Some(leader)), known) if known != Some(leader) => {
            state.serial += 1;
            position.start = state.serial;
            match fetcher::ensure(shared, state, &leader.address) {
                Ok(()) => drop(state.leaders.insert(partition, leader.clone())),
                Err(error) => state.fail(partition, error),
            }
        }
        (Some(None), None) => {
            position.note_trouble(&format!("partition {number} of {topic:?} has no leader"))
        }
        // It has been deleted, or is being made. What that means is for the caller to judge.
        (None, None) => position.trouble = None,
        _ => {}
    }
}
