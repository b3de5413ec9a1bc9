//! The watermark that a task makes of its messages.
//!
//! It is the lowest among its senders: one that is silent holds it back, for silence proves nothing.
//! Senders are kept in the groups in which they were announced, so the work for a message, and the
//! size of a checkpoint, go by the number of workers and not of tasks.

use std::collections::BTreeMap;

use brooklet_plan::{Placement, Sender};
use brooklet_record::batch::Stamp;
use brooklet_record::time::Time;

use super::{Envelope, TaskSet};
use crate::Progress;

#[derive(Debug)]
pub(crate) struct Inbox {
    groups: Vec<Group>,
}

/// Tasks of one stage that have all come at least so far.
#[derive(Debug)]
struct Group {
    sender: u32,
    tasks: TaskSet,
    count: usize,
    progress: Progress,
    /// Those whose rows have since shown them to be further. An announcement always follows rows,
    /// so a checkpoint can do without these.
    ahead: BTreeMap<u32, Time>,
}

impl Group {
    fn new(sender: u32, tasks: TaskSet, progress: Progress) -> Group {
        Group { sender, count: tasks.len(), tasks, progress, ahead: BTreeMap::new() }
    }

    /// `excepted` is one of its tasks.
    fn watermark_beside(&self, excepted: Option<u32>) -> Time {
        let is_unheard = excepted.is_some_and(|task| !self.ahead.contains_key(&task));
        if self.ahead.len() + usize::from(is_unheard) < self.count {
            return self.progress.watermark;
        }
        let others = self.ahead.iter().filter(|(task, _)| Some(**task) != excepted);
        others.map(|(_, watermark)| *watermark).min().unwrap_or(Time::END)
    }

    fn progress(&self) -> Progress {
        Progress { watermark: self.watermark_beside(None), ..self.progress }
    }
}

impl Inbox {
    pub(crate) fn new(senders: &[Sender], placements: &[Placement]) -> Inbox {
        let all_of = |sender: &Sender| {
            let tasks = TaskSet::below(placements[sender.stage].tasks);
            Group::new(sender.id, tasks, Progress::default())
        };
        Inbox { groups: senders.iter().filter(|it| it.holds_watermark).map(all_of).collect() }
    }

    pub(crate) fn progress(&self) -> Progress {
        Progress::lowest(self.groups.iter().map(Group::progress))
    }

    /// What [`Self::hear`] needs to make it again.
    pub(crate) fn announcements(&self) -> impl Iterator<Item = (u32, TaskSet, Progress)> {
        self.groups.iter().map(|group| (group.sender, group.tasks.clone(), group.progress))
    }

    /// Tasks that are known to be further stay so.
    pub(crate) fn hear(&mut self, sender: u32, tasks: &TaskSet, progress: Progress) {
        let (mut taken, mut ahead) = (TaskSet::default(), BTreeMap::new());
        let is_behind =
            |it: &&mut Group| it.sender == sender && it.progress.watermark <= progress.watermark;
        for group in self.groups.iter_mut().filter(is_behind) {
            group.tasks.hand_over(tasks, &mut taken);
            group.count = group.tasks.len();
            ahead.extend(group.ahead.extract_if(.., |task, _| tasks.contains(*task)));
        }
        ahead.retain(|_, watermark| *watermark > progress.watermark);
        self.groups.push(Group { ahead, ..Group::new(sender, taken, progress) });
        self.groups.retain(|group| group.count > 0);
    }

    /// Gives the rows of a message the watermarks that they find here. `prepare` may change each
    /// stamp in the same pass.
    pub(crate) fn admit(
        &mut self,
        envelope: Envelope,
        stamps: &mut [Stamp],
        mut prepare: impl FnMut(&mut Stamp),
    ) {
        let Envelope { route, task, progress } = envelope;
        let own = (self.groups.iter())
            .position(|group| group.sender == route.sender && group.tasks.contains(task));
        let before = self.progress().watermark;
        let others = (self.groups.iter().enumerate())
            .map(|(index, group)| group.watermark_beside((Some(index) == own).then_some(task)));
        let ceiling = own.and(others.min()).unwrap_or(before);
        for stamp in stamps {
            stamp.watermark = stamp.watermark.min(ceiling).max(before);
            prepare(stamp);
        }
        if let Some(group) = own.map(|own| &mut self.groups[own]) {
            let known = group.ahead.entry(task).or_insert(group.progress.watermark);
            (*known, group.progress.idle) = (progress.watermark.max(*known), false);
        }
    }
}
