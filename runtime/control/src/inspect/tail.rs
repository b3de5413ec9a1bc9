//! The records that a step gives, as they come, from every node.
//!
//! Workers and other nodes fill bounded buffers, and count what does not fit. Those are emptied
//! only when the client asks for more, so a slow client loses records and holds nobody up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use brooklet_record::RecordLine;
use brooklet_record::limits::{TAIL_CLIENTS, TAIL_EVENTS_PER_SECOND};
use brooklet_worker::{Probe, Tap};

use super::peers::Peer;
use super::relay::Relay;
use super::{file_of, require_step};
use crate::blocking::blocking;
use crate::types::inspect::TailEvent;
use crate::{Caller, Control, Error, ErrorKind, Intent, heartbeat};

const LOOK_EVERY: Duration = Duration::from_millis(50);
const SECOND: Duration = Duration::from_secs(1);
/// How often it looks for new nodes and revisions, and how long the database gets for that.
const SURVEY_EVERY: Duration = Duration::from_secs(2);

pub struct Tail {
    control: Arc<Control>,
    caller: Caller,
    pipeline: String,
    step: String,
    revision_id: i64,
    tap: Option<(Probe, Tap)>,
    /// By node.
    relays: BTreeMap<String, Relay>,
    /// The last that was said about each node that is not being heard.
    notices: BTreeMap<String, String>,
    /// None if it is for this node alone.
    surveyed_at: Option<Instant>,
    /// When the present second began, and how many records it has had.
    sent: (Instant, usize),
    is_ready: bool,
    has_ended: bool,
}

impl Tail {
    pub async fn open(
        control: Arc<Control>,
        caller: Caller,
        pipeline: String,
        step: String,
        this_node_only: bool,
    ) -> Result<Tail, Error> {
        // Such a tail never looks at the catalog again, so it would outlast the scope.
        if this_node_only && caller.is_scoped() {
            return Err(caller.refusal("tail one node alone"));
        }
        let revision = crate::plans::current(&control, &pipeline).await?;
        require_step(&file_of(&revision).await, &step)?;
        let others = control.inspection.tails.fetch_add(1, Ordering::Relaxed);
        let mut tail = Tail {
            control,
            caller,
            pipeline,
            step,
            revision_id: revision.id,
            tap: None,
            relays: BTreeMap::new(),
            notices: BTreeMap::new(),
            surveyed_at: (!this_node_only).then(Instant::now),
            sent: (Instant::now(), 0),
            is_ready: false,
            has_ended: false,
        };
        if others >= TAIL_CLIENTS.get() {
            let detail = format!(
                "this would be tail {} on this node, past the limit of {TAIL_CLIENTS}; close one, or raise {}",
                others + 1,
                TAIL_CLIENTS.flag()
            );
            return Err(Error::new(ErrorKind::Busy, detail));
        }
        if !this_node_only {
            tail.join_nodes().await?;
        }
        Ok(tail)
    }

    /// The next events, or none after a quiet second. None once it has ended.
    pub async fn next(&mut self) -> Option<Vec<TailEvent>> {
        let began = Instant::now();
        while !self.has_ended {
            let mut events = self.gather().await;
            if let Some(cause) = self.cause_to_end().await {
                self.has_ended = true;
                events.push(TailEvent::End(cause));
            }
            if !events.is_empty() || began.elapsed() >= SECOND {
                return Some(events);
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
        None
    }

    async fn gather(&mut self) -> Vec<TailEvent> {
        let (mut records, mut dropped) = self.take_own().await;
        let (mut events, mut all_listen) = (Vec::new(), true);
        self.relays.retain(|node, relay| {
            let heard = relay.take();
            records.extend(heard.records);
            dropped += heard.dropped;
            let Some(cause) = heard.end else {
                all_listen &= heard.is_ready;
                if heard.is_ready {
                    self.notices.remove(node);
                }
                return true;
            };
            if self.notices.insert(node.clone(), cause.clone()).as_ref() != Some(&cause) {
                events.push(TailEvent::Notice(cause));
            }
            false
        });
        if all_listen && !std::mem::replace(&mut self.is_ready, true) {
            events.push(TailEvent::Ready);
        }
        if self.sent.0.elapsed() >= SECOND {
            self.sent = (Instant::now(), 0);
        }
        let allowed = (TAIL_EVENTS_PER_SECOND.get() as usize).saturating_sub(self.sent.1);
        dropped += records.len().saturating_sub(allowed) as u64;
        records.truncate(allowed);
        self.sent.1 += records.len();
        events.extend(records.into_iter().map(Box::new).map(TailEvent::Record));
        events.extend((dropped > 0).then_some(TailEvent::Dropped(dropped)));
        events
    }

    async fn take_own(&mut self) -> (Vec<RecordLine>, u64) {
        let (records, dropped) = self.tap.as_mut().map(|(_, tap)| tap.take()).unwrap_or_default();
        // A tap outlasts a new revision, but not the new workers of a reset.
        self.tap =
            self.control.pools.probe(&self.pipeline).map(|(probe, _)| match self.tap.take() {
                Some((tapped, tap)) if tapped.is_same(&probe) => (probe, tap),
                _ => (probe.clone(), probe.tap(&self.step)),
            });
        if records.is_empty() {
            return (Vec::new(), dropped);
        }
        let lines = move || records.iter().map(|record| RecordLine::from(record.row())).collect();
        (blocking(lines).await, dropped)
    }

    async fn cause_to_end(&mut self) -> Option<String> {
        if self.control.inspection.is_closed.load(Ordering::Relaxed) {
            return Some(format!("node {} is stopping", self.control.data_dir.node_id));
        }
        self.surveyed_at.filter(|at| at.elapsed() >= SURVEY_EVERY)?;
        let surveyed = tokio::time::timeout(SURVEY_EVERY, self.survey()).await;
        self.surveyed_at = Some(Instant::now());
        // Like the pipeline, a tail runs on while the database is down.
        let problem = surveyed.ok()?.err()?;
        matches!(problem.kind, ErrorKind::NotFound | ErrorKind::Forbidden)
            .then(|| problem.to_string())
    }

    async fn survey(&mut self) -> Result<(), Error> {
        let revision = crate::plans::current(&self.control, &self.pipeline).await?;
        if revision.id != self.revision_id {
            self.caller.ensure_open(&self.control, &self.pipeline, Intent::Look).await?;
            require_step(&file_of(&revision).await, &self.step)?;
            self.revision_id = revision.id;
        }
        self.join_nodes().await
    }

    async fn join_nodes(&mut self) -> Result<(), Error> {
        let members = heartbeat::members(&self.control).await?;
        for peer in Peer::among(&self.control, &members) {
            let path = format!("{}/tail/{}", self.pipeline, self.step);
            self.relays.entry(peer.id.clone()).or_insert_with(|| Relay::start(peer, path));
        }
        Ok(())
    }
}

impl Drop for Tail {
    fn drop(&mut self) {
        self.control.inspection.tails.fetch_sub(1, Ordering::Relaxed);
    }
}
