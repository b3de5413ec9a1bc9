//! Getting messages from one stage's tasks to the next's: by hand where that keeps their order, and
//! else through the receiver's repartition topic.
//!
//! Task n of every stage has one worker, so what passes among those never goes through Kafka. Other
//! tasks of this worker may have been elsewhere, and have sent messages that are still in the topic.
//! So whenever tasks arrive, the worker writes a marker to each of its receivers. One that has read
//! all that the worker has written to it is *level*, and gets everything by hand.
//!
//! ```text
//! topic of task 2:   … from 0 … from 5 … marker │ level: 0 and 5, both here now, hand over
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use brooklet_engine::{Announcer, Message};

use super::outbox::Outbox;
use super::protocol::Offsets;
use super::revision::{Revision, TaskId};
use super::task::ActiveTask;

type Active = BTreeMap<TaskId, ActiveTask>;

/// Mail is worked off before anything else once there is this much.
const MAIL_BYTES: usize = 2 << 20;
/// A message of so many is worked off while it is still in the processor's cache.
const MANY_ROWS: usize = 4096;
/// During a backlog, watermarks are announced after this many rows for each task of a stage. Were
/// that left to commits, a task would keep the state of a whole commit's worth.
const ROWS_BETWEEN_ANNOUNCEMENTS: usize = 256;
/// Under steady load no receiver would ever be level, so sources wait this long, once in a while.
const SOURCES_WAIT: Duration = Duration::from_secs(1);
const SOURCES_WAIT_EVERY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Exchange {
    announcer: Announcer,
    /// By receiver: where this worker's committed messages to it end, as far as that is known.
    written_to: BTreeMap<TaskId, i64>,
    /// The receivers that the open transaction writes to, with that end once it has been flushed.
    posted: BTreeMap<TaskId, Option<i64>>,
    with_mail: BTreeSet<TaskId>,
    mail_bytes: usize,
    is_draining: bool,
    rows_since_announcing: usize,
    /// An uptime: since then some receiver has not been level.
    uneven_since: Option<Duration>,
    pub(super) strays: u64,
}

/// Why watermarks are being announced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    /// There is no more to read for now.
    Lull,
    ManyRows,
    Commit,
}

/// The tasks of a worker, and where their messages can go.
pub(super) struct Post<'a> {
    pub(super) revision: &'a Revision,
    pub(super) active: &'a mut Active,
    pub(super) outbox: &'a mut Outbox,
    /// A commit is being prepared, so whoever gets mail must give its updates again.
    pub(super) wants_updates: bool,
}

impl Exchange {
    /// Tasks have come here. If none has ever done anything, none has sent a message.
    pub(super) fn note_arrivals(&mut self, active: &Active, is_dirty: bool) {
        self.written_to.clear();
        if !is_dirty && active.values().all(|it| it.committed.revision == 0) {
            self.written_to.extend(active.keys().map(|id| (*id, 0)));
        }
    }

    pub(super) fn is_level(&self, receiver: &ActiveTask, revision: &Revision) -> bool {
        let Some(inbox) = receiver.inbox() else { return true };
        let has_read = |end: &i64| inbox.position.offset >= *end;
        revision.has_one_worker()
            || (!self.posted.contains_key(&receiver.id)
                && self.written_to.get(&receiver.id).is_some_and(has_read))
    }

    /// Has a receiver be level only once it has read all that its topic holds by now.
    pub(super) fn forget_level(&mut self, id: TaskId) {
        self.written_to.remove(&id);
    }

    /// Writes the markers that are due, and returns whether there were any.
    pub(super) fn write_markers(&mut self, post: Post<'_>) -> bool {
        let Post { revision, active, outbox, .. } = post;
        let is_unknown = |it: &&ActiveTask| {
            !self.is_level(it, revision)
                && !self.written_to.contains_key(&it.id)
                && !self.posted.contains_key(&it.id)
        };
        let unknown = Vec::from_iter(active.values().filter(is_unknown).map(|it| it.id));
        for id in &unknown {
            self.posted.insert(*id, None);
            outbox.post(*id, None);
        }
        !unknown.is_empty()
    }

    /// Whether sources should wait, so that the receivers can become level.
    pub(super) fn holds_sources(
        &mut self,
        active: &Active,
        revision: &Revision,
        now: Duration,
    ) -> bool {
        if active.values().all(|it| self.is_level(it, revision)) {
            self.uneven_since = None;
            return false;
        }
        let waited = now - *self.uneven_since.get_or_insert(now);
        waited.as_millis() % SOURCES_WAIT_EVERY.as_millis() < SOURCES_WAIT.as_millis()
    }

    /// Sends on what a task has just given.
    pub(super) fn route(&mut self, (stage, number): TaskId, mut post: Post<'_>) {
        for message in std::mem::take(&mut post.outbox.buffer.messages) {
            self.announcer.note_rows(&message);
            self.rows_since_announcing += message.rows;
            let shares_slot = message.task == number && post.revision.layout.has_slots();
            let (plan, rows) = (&post.revision.plan, message.rows as u64);
            let is_in_place = plan.stages[stage].source.is_some()
                && plan.stages[message.stage].follows.contains(&stage);
            if !self.send(message, shares_slot, &mut post) && is_in_place {
                self.strays += rows;
            }
        }
    }

    /// Returns whether it was handed over.
    fn send(&mut self, message: Message, shares_slot: bool, post: &mut Post<'_>) -> bool {
        let id = (message.stage, message.task);
        let receiver = post.active.get_mut(&id);
        let Some(receiver) = receiver.filter(|it| shares_slot || self.is_level(it, post.revision))
        else {
            self.posted.insert(id, None);
            message.encode().into_iter().for_each(|bytes| post.outbox.post(id, Some(bytes)));
            return false;
        };
        self.mail_bytes += message.size();
        self.is_draining |= message.rows >= MANY_ROWS || self.mail_bytes >= MAIL_BYTES;
        self.with_mail.insert(id);
        receiver.task.hand_over(message);
        if post.wants_updates {
            receiver.task.request_updates();
        }
        true
    }

    pub(super) fn has_sent_many_rows(&self, revision: &Revision) -> bool {
        self.rows_since_announcing >= ROWS_BETWEEN_ANNOUNCEMENTS * revision.layout.width() as usize
    }

    /// Tells receivers how far this worker's tasks have come. Those that are left out hear later.
    pub(super) fn announce(&mut self, occasion: Occasion, mut post: Post<'_>) {
        let mut announcer = std::mem::take(&mut self.announcer);
        announcer.follow(post.active.values().map(|active| &active.task));
        let messages = announcer.tell(|id, is_end| match post.active.get(&id) {
            Some(receiver) if !receiver.seal.is_open() => false,
            Some(receiver) if self.is_level(receiver, post.revision) => true,
            _ if self.posted.contains_key(&id) => occasion != Occasion::Lull,
            // One more message would keep it from becoming level.
            Some(_) => occasion == Occasion::Commit && is_end,
            None => occasion == Occasion::Commit,
        });
        messages.into_iter().for_each(|message| _ = self.send(message, false, &mut post));
        (self.announcer, self.rows_since_announcing) = (announcer, 0);
    }

    /// Has all mail worked off before anything else. Returns whether there is any.
    pub(super) fn begin_draining(&mut self) -> bool {
        self.is_draining = !self.with_mail.is_empty();
        self.is_draining
    }

    /// Up to `count` tasks that must work next. Later stages come first, so that no mail piles up.
    pub(super) fn next_to_drain(&self, count: usize) -> BTreeSet<TaskId> {
        let stage = self.with_mail.last().filter(|_| self.is_draining).map(|(stage, _)| *stage);
        let of_stage = self.with_mail.iter().rev().take_while(|id| Some(id.0) == stage);
        of_stage.take(count).copied().collect()
    }

    /// The task has no work left, or is gone.
    pub(super) fn note_done(&mut self, id: TaskId) {
        self.with_mail.remove(&id);
        if self.with_mail.is_empty() {
            (self.mail_bytes, self.is_draining) = (0, false);
        }
    }

    pub(super) fn note_flushed(&mut self, revision: &Revision, ends: &Offsets) {
        for (id, end) in &mut self.posted {
            let told = revision.inbox_of(*id).and_then(|inbox| ends.get(&inbox).copied());
            *end = told.filter(|end| *end > 0);
        }
    }

    pub(super) fn confirm(&mut self) {
        for (id, end) in std::mem::take(&mut self.posted) {
            match end {
                Some(end) => self.written_to.insert(id, end),
                None => self.written_to.remove(&id),
            };
        }
    }

    pub(super) fn roll_back(&mut self) {
        let written_to = std::mem::take(&mut self.written_to);
        *self = Exchange { written_to, strays: self.strays, ..Exchange::default() };
    }
}
