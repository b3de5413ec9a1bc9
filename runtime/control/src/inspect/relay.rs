//! Another node's share of a tail.

use std::io::BufReader;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use brooklet_record::RecordLine;
use brooklet_record::limits::TAIL_EVENTS_PER_SECOND;

use super::peers::Peer;
use crate::types::inspect::TailEvent;

/// The record that passes this is the last to be kept.
const HELD_BYTES: usize = 4 << 20;

/// A thread that listens to one node. It ends within a second of this being dropped.
pub(super) struct Relay(Arc<Mutex<Heard>>);

/// What has come since it was last taken.
#[derive(Default)]
pub(super) struct Heard {
    pub(super) records: Vec<RecordLine>,
    bytes: usize,
    pub(super) dropped: u64,
    pub(super) is_ready: bool,
    /// Why no more will come.
    pub(super) end: Option<String>,
}

fn lock(heard: &Mutex<Heard>) -> MutexGuard<'_, Heard> {
    heard.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Relay {
    pub(super) fn start(peer: Peer, path: String) -> Relay {
        let relay = Relay(Arc::default());
        let (heard, id) = (Arc::downgrade(&relay.0), peer.id.clone());
        // Not one of tokio's blocking threads, which hundreds of tails would use up.
        let started = std::thread::Builder::new().name("tail".into()).spawn(move || {
            let end = listen(&peer, &path, &heard);
            if let Some(heard) = heard.upgrade() {
                lock(&heard).end = Some(end);
            }
        });
        if let Err(error) = started {
            lock(&relay.0).end = Some(format!("no thread is left to listen to node {id}: {error}"));
        }
        relay
    }

    pub(super) fn take(&self) -> Heard {
        let mut heard = lock(&self.0);
        let rest = Heard { is_ready: heard.is_ready, ..Heard::default() };
        std::mem::replace(&mut heard, rest)
    }
}

/// Returns why it stopped.
fn listen(peer: &Peer, path: &str, heard: &Weak<Mutex<Heard>>) -> String {
    let body = match peer.get(path, &Vec::new(), None) {
        Ok(body) => BufReader::new(body.into_reader()),
        Err(cause) => return cause,
    };
    for event in TailEvent::read_all(body) {
        let Some(heard) = heard.upgrade() else { break };
        let mut heard = lock(&heard);
        match event {
            Err(error) => return peer.silence(error),
            Ok(Some(TailEvent::End(cause))) => return cause,
            Ok(Some(TailEvent::Ready)) => heard.is_ready = true,
            Ok(Some(TailEvent::Dropped(count))) => heard.dropped += count,
            Ok(Some(TailEvent::Record(record))) => heard.add(*record),
            Ok(Some(TailEvent::Notice(_)) | None) => {}
        }
    }
    peer.silence("it closed the connection")
}

impl Heard {
    fn add(&mut self, record: RecordLine) {
        if self.records.len() >= TAIL_EVENTS_PER_SECOND.get() as usize || self.bytes >= HELD_BYTES {
            self.dropped += 1;
            return;
        }
        self.bytes += serde_json::to_vec(&record).map_or(0, |line| line.len());
        self.records.push(record);
    }
}
