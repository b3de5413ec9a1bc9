//! Telling later stages how far some tasks have come.
//!
//! One announcement speaks for all of a worker's tasks of a stage, so a round costs a message for
//! each worker and receiving task, and not one for each pair of tasks.

use std::collections::BTreeMap;

use brooklet_record::time::Time;

use super::{Envelope, Message, Payload, Route, TaskSet};
use crate::{Progress, Task};

#[derive(Default)]
pub struct Announcer(BTreeMap<(usize, Route), Standing>);

#[derive(Default)]
struct Standing {
    tasks: TaskSet,
    progress: Progress,
    /// The receiving tasks that have yet to hear this.
    untold: TaskSet,
}

impl Announcer {
    /// Rows make their receiver take the sender for busy, whatever it was told before.
    pub fn note_rows(&mut self, message: &Message) {
        if let Some(standing) = self.0.get_mut(&(message.stage, message.route)) {
            standing.untold.insert(message.task);
        }
    }

    /// Takes in how far `tasks` have come. All that they have sent must have been noted.
    pub fn follow<'a>(&mut self, tasks: impl IntoIterator<Item = &'a Task>) {
        let mut present = BTreeMap::<_, (u32, Standing)>::new();
        for task in tasks {
            for (stage, route, progress) in task.sendings() {
                let first = || (task.tasks_of(stage), Standing { progress, ..Standing::default() });
                let (_, all) = present.entry((stage, route)).or_insert_with(first);
                all.progress = Progress::lowest([all.progress, progress].into_iter());
                all.tasks.insert(task.number());
            }
        }
        let standing = |(way, (receivers, present)): (_, (u32, Standing))| {
            let known = self.0.remove(&way);
            let untold = match known
                .filter(|it| (&it.tasks, it.progress) == (&present.tasks, present.progress))
            {
                Some(known) => known.untold,
                None if present.progress == Progress::default() => TaskSet::default(),
                None => TaskSet::below(receivers),
            };
            (way, Standing { untold, ..present })
        };
        self.0 = present.into_iter().map(standing).collect();
    }

    /// The announcements that are owed to the tasks which `may_tell` accepts. It is given a stage, a
    /// task's number, and whether the announcement is of the end of all input.
    pub fn tell(&mut self, mut may_tell: impl FnMut((usize, u32), bool) -> bool) -> Vec<Message> {
        let mut messages = Vec::new();
        for (&(stage, route), Standing { tasks, progress, untold }) in &mut self.0 {
            let envelope = Envelope { route, task: 0, progress: *progress };
            for task in std::mem::take(untold).iter() {
                if may_tell((stage, task), progress.watermark == Time::END) {
                    let payload = Payload::Encoded(envelope.announce(tasks));
                    messages.push(Message { stage, task, rows: 0, route, payload });
                } else {
                    untold.insert(task);
                }
            }
        }
        messages
    }
}
