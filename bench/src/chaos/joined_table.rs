//! What the join by a foreign key must come to. Which results come on the way is not fixed, but
//! none may be older than the one before it.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::jobs::{EVENTS, Expected, REPLIES, SendOrder};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
struct Pair {
    event: u64,
    reply: Option<u64>,
}

struct Row {
    key: String,
    place: SendOrder,
    clerk: Option<String>,
}

#[derive(Default)]
pub(super) struct JoinedTable {
    /// Of both inputs, by id.
    rows: HashMap<u64, Row>,
    /// The id of each key's last row, among the events and among the replies.
    last: [HashMap<String, u64>; 2],
    seen: HashMap<String, Pair>,
    pub(super) results: u64,
}

impl JoinedTable {
    pub(super) fn expect(&mut self, Expected { topic, key, value, place }: &Expected) {
        let side = [EVENTS, REPLIES].iter().position(|input| input == topic);
        let (Some(side), Some(id), Some(place)) = (side, value["id"].as_u64(), *place) else {
            return;
        };
        self.rows.insert(
            id,
            Row { key: key.clone(), place, clerk: value["clerk"].as_str().map(Into::into) },
        );
        let last = self.last[side].entry(key.clone()).or_insert(id);
        if self.rows[last].place < place {
            *last = id;
        }
    }

    pub(super) fn see(&mut self, key: &str, value: &[u8]) -> Result<()> {
        let pair: Pair = serde_json::from_slice(value).context("WRONG: a joined row is no pair")?;
        let row = |id: Option<u64>| self.rows.get(&id?);
        let is_joined = row(Some(pair.event)).is_some_and(|event| {
            event.key == key
                && (pair.reply.is_none()
                    || row(pair.reply).map(|it| &it.key) == event.clerk.as_ref())
        });
        ensure!(is_joined, "WRONG: {key} was never {pair:?}");
        let age =
            |pair: Pair| [Some(pair.event), pair.reply].map(|id| row(id).map(|row| row.place));
        let before = self.seen.insert(key.into(), pair);
        ensure!(
            before.map(age) < Some(age(pair)),
            "STALE OR DOUBLED: {key} is {pair:?} after {before:?}"
        );
        self.results += 1;
        Ok(())
    }

    /// The keys that do not have their last result.
    pub(super) fn unfinished(&self) -> impl Iterator<Item = &String> {
        let is_unfinished = |(key, event): &(&String, &u64)| {
            let reply = self.rows[event].clerk.as_ref().and_then(|clerk| self.last[1].get(clerk));
            self.seen.get(*key) != Some(&Pair { event: **event, reply: reply.copied() })
        };
        self.last[0].iter().filter(is_unfinished).map(|(key, _)| key)
    }
}
