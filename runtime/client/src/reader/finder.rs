//! A reader's thread that finds partitions' leaders, and sees that each leader has a fetcher.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use super::board::{Board, Shared};
use super::fetcher;
use crate::brokers::{Brokers, Leaders};
use crate::error::Miss;
use crate::{Partition, lock};

const SILENCE: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(super) fn run(shared: &Arc<Shared>) {
    let (mut brokers, mut pause) = (Brokers::new(shared.access.clone()), SHORTEST_PAUSE);
    loop {
        let is_idle = |board: &mut Board| !board.is_closed && board.leaderless().next().is_none();
        let board = shared.changed.wait_while(lock(&shared.board), is_idle);
        let board = board.unwrap_or_else(PoisonError::into_inner);
        if board.is_closed {
            return;
        }
        let (wanted, last_start) =
            (board.leaderless().cloned().collect::<Vec<_>>(), board.last_start);
        drop(board);
        let topics: BTreeSet<&str> = wanted.iter().map(|(topic, _)| &**topic).collect();
        let found = brokers.leaders(topics, SILENCE);

        let mut board = lock(&shared.board);
        match found {
            Ok(found) => wanted.into_iter().for_each(|one| settle(shared, &mut board, one, &found)),
            Err(miss) => {
                let cause = miss.into_error().to_string();
                tracing::debug!("looking for leaders again: {cause}");
                wanted.iter().for_each(|partition| note_trouble(&mut board, partition, &cause));
            }
        }
        shared.changed.notify_all();
        shared.arrived.notify_all();
        let has_found_all = board.leaderless().next().is_none();
        pause = if has_found_all { SHORTEST_PAUSE } else { (2 * pause).min(LONGEST_PAUSE) };
        let has_no_news = |board: &mut Board| !board.is_closed && board.last_start == last_start;
        drop(shared.changed.wait_timeout_while(board, pause, has_no_news));
    }
}

fn note_trouble(board: &mut Board, partition: &Partition, cause: &str) {
    board.places.get_mut(partition).into_iter().for_each(|place| place.note_trouble(cause));
}

fn settle(
    shared: &Arc<Shared>,
    board: &mut Board,
    partition: Partition,
    found: &BTreeMap<String, Leaders>,
) {
    let (topic, number) = &partition;
    let Some(place) = board.places.get_mut(&partition) else { return };
    let leader = match found.get(&**topic) {
        Some(Ok(leaders)) => leaders.get(*number as usize),
        Some(Err(Miss::Final(error))) => return board.fail(partition, error.clone()),
        _ => None,
    };
    match leader {
        Some(Some(leader)) => match fetcher::ensure(shared, board, &leader.address) {
            Ok(()) => drop(board.leaders.insert(partition, leader.clone())),
            Err(error) => board.fail(partition, error),
        },
        Some(None) => place.note_trouble(&format!("partition {number} of {topic:?} has no leader")),
        // It has been deleted, or is being made. What that means is for the caller to judge.
        None => place.trouble = None,
    }
}
