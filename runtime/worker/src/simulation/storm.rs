//! One schedule: input and faults for a while, and then calm.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use brooklet_plan::Plan;
use brooklet_record::time::Time;

use super::checker::{self, Input, JOIN_MILLIS, ROW_IDS, Sent, WINDOW_MILLIS};
use super::functions::plan;
use super::kafka::{Flaw, Kafka, START};
use super::moves::Attempt;
use super::node::{Node, run_until};
use crate::Revision;

const TICK: Duration = Duration::from_millis(200);
const STORM: Duration = Duration::from_secs(25);
/// With no more faults, all must be committed within this. The longest freeze is part of it.
const CALM: Duration = Duration::from_secs(40);
const GROUPS: u64 = 3;

/// The third partition of `in` never has a record, so no window closes unless it is found idle.
const TOPICS: [(&str, u32); 3] = [("in", 3), ("other", 2), ("rows", 2)];

/// Where the sources of a backfill end, well within the storm.
const END: Time = Time(START.0 + 12_000);

/// The shapes differ in a step's name, and in a branch of which one shares the windows' re-key.
fn plan_of(end: Time, tasks: Option<u32>, is_reshaped: bool) -> Arc<Plan> {
    let end = if end == Time::END { "never".into() } else { end.to_string() };
    let tasks = tasks.map(|tasks| format!("tasks = {tasks}")).unwrap_or_default();
    let (running, was, branches) = match is_reshaped {
        false => ("running", "summed", ""),
        true => (
            "summed",
            "running",
            "steps.by_group = { from = 'in', key = 'group', aggregate = 't/aggregate' }
            steps.by_id = { from = 'other', key = 'id', aggregate = 't/aggregate' }",
        ),
    };
    plan(&format!(
        "name = 'p'
        {tasks}
        sources.in = {{ topic = 'in', grace = '0s', idle = '1s', end = '{end}' }}
        sources.other = {{ topic = 'other', grace = '0s', idle = '1s', end = '{end}' }}
        sources.rows = {{ topic = 'rows', table = true, end = '{end}' }}
        sources.extra = {{ pattern = 'extra.*', end = '{end}' }}
        {branches}
        steps.checked = {{ from = 'in', map = 't/map' }}
        steps.copied = {{ from = 'extra', map = 't/map' }}
        steps.{running} = {{ was = '{was}', from = 'checked', aggregate = 't/aggregate' }}
        steps.reminded = {{ from = 'in', process = 't/process' }}
        steps.windows = {{ from = 'in', key = 'group', aggregate = 't/aggregate', window = {{ tumbling = '{WINDOW_MILLIS}ms' }} }}
        steps.paired = {{ from = 'in', with = 'other', join = 't/join', within = '{JOIN_MILLIS}ms' }}
        steps.looked_up = {{ from = 'in', key = 'group', with = 'rows', join = 't/join', kind = 'inner' }}
        sinks.copies = {{ from = ['checked', 'copied'], topic = 'copies' }}
        sinks.totals = {{ from = '{running}', topic = 'totals' }}
        sinks.reminders = {{ from = 'reminded', topic = 'reminders' }}
        sinks.closed = {{ from = 'windows', topic = 'closed' }}
        sinks.pairs = {{ from = 'paired', topic = 'pairs' }}
        sinks.found = {{ from = 'looked_up', topic = 'found' }}"
    ))
}

struct Storm {
    kafka: Kafka,
    nodes: [Node; 3],
    input: Input,
    moving: Option<Attempt>,
    last_id: u64,
    /// The pattern's topic that is written to, by its number.
    extra_topic: u32,
}

/// Runs the whole schedule and checks what was committed. Gives how often each thing happened.
pub(super) fn play(
    seed: u64,
    flaw: Option<Flaw>,
) -> Result<std::collections::BTreeMap<&'static str, u64>, String> {
    let end = if seed % 4 == 3 { END } else { Time::END };
    let plan = &plan_of(end, None, false);
    let kafka = Kafka { flaw, is_stormy: true, ..Kafka::new(seed, plan, &TOPICS) };
    let mut storm = Storm {
        kafka,
        nodes: Default::default(),
        input: Input { end, ..Input::default() },
        moving: None,
        last_id: 0,
        extra_topic: 0,
    };
    for group in 0..GROUPS {
        storm.kafka.send(
            ("rows".into(), group as u32 % 2),
            (group, group, ROW_IDS + group),
            storm.kafka.wall(),
        );
    }
    while storm.kafka.now < STORM {
        storm.stir();
        storm.run_for(TICK)?;
    }
    storm.kafka.is_stormy = false;
    storm.kafka.order(|orders| orders.paused = false);
    storm.run_for(Duration::from_millis(2 * WINDOW_MILLIS as u64))?;
    let last = storm.send("in");
    storm.input.events.push(last);
    let mut times_right = 0;
    // Something could still be doubled after all has been seen once.
    while times_right < 3 {
        storm.fix();
        storm.redrive();
        storm.run_for(Duration::from_secs(1))?;
        let mut checked = checker::check(&storm.input, &storm.kafka.log);
        if let Some(task) = storm.kafka.unfinished().filter(|_| end != Time::END) {
            checked = checked.and(Err(format!("a task has not finished: {task:?}")));
        }
        if storm.moving.is_some() {
            checked = checked.and(Err("the move has not ended".into()));
        }
        match checked {
            Ok(()) => times_right += 1,
            Err(wrong) if times_right > 0 || storm.kafka.now > STORM + CALM => return Err(wrong),
            Err(_) => {}
        }
    }
    Ok(storm.kafka.happened)
}

impl Storm {
    fn run_for(&mut self, time: Duration) -> Result<(), String> {
        run_until(self.kafka.now + time, &mut self.nodes, &mut self.kafka)?;
        if let Some(attempt) = self.moving.take() {
            self.moving = attempt.go_on(&mut self.kafka)?;
        }
        if !self.kafka.happened.contains_key("finish")
            && self.kafka.wall() > self.input.end
            && self.kafka.unfinished().is_none()
        {
            self.kafka.note("finish");
            let check = |log: &_| checker::check_all_that_needs_no_redrive(&self.input, log);
            self.kafka
                .log
                .past_open_transactions(check)
                .map_err(|wrong| format!("it has finished, and {wrong}"))?;
        }
        Ok(())
    }

    /// A record's time is the present, so a watermark that is right makes none late. It goes to any
    /// partition but the third.
    fn send(&mut self, topic: &str) -> Sent {
        self.last_id += 1;
        let (key, group) = (self.kafka.random.u64(..4), self.kafka.random.u64(..GROUPS));
        let sent = Sent { id: self.last_id, key, group, time: self.kafka.wall() };
        let used = Vec::from_iter((0..self.kafka.topics[topic]).filter(|number| *number != 2));
        let partition = self.kafka.random.choice(used).unwrap();
        self.kafka.send((topic.into(), partition), (key, group, sent.id), sent.time);
        sent
    }

    fn begin_move(&mut self) {
        let Kafka { random, directions, .. } = &mut self.kafka;
        let (tasks, is_reshaped) =
            (random.choice([None, Some(1), Some(2), Some(5)]), random.bool());
        let steps = directions.revision.plan.pipeline.steps.iter().map(|step| step.name.clone());
        let dropped = BTreeSet::from_iter(steps.filter(|it| it.starts_with("by_") && !is_reshaped));
        let plan = plan_of(self.input.end, tasks.flatten(), is_reshaped);
        self.moving = Some(Attempt::begin(plan, dropped, &mut self.kafka));
    }

    /// As through the API, there is none during a move.
    fn redrive(&mut self) {
        if self.moving.is_some() {
            return;
        }
        let end = self
            .kafka
            .log
            .end(&(self.kafka.directions.revision.layout.dead_letter_topic().into(), 0));
        self.kafka.order(|orders| orders.redrive_to = [(0, end)].into());
    }

    fn fix(&mut self) {
        let directions = &mut self.kafka.directions;
        if self.moving.is_some() || directions.revision.number > 1 {
            return;
        }
        directions.revision =
            Arc::new(Revision { number: 2, ..Revision::clone(&directions.revision) });
        directions.serial += 1;
    }

    fn write_to_extra_topic(&mut self) {
        let topic = format!("extra{}", self.extra_topic);
        if self.kafka.topics.insert(topic.clone(), 2).is_none() {
            self.kafka.note("topic made");
        }
        let sent = self.send(&topic);
        self.input.extras.push(sent);
    }

    /// Only once it has been read, for what it still held would be lost.
    fn delete_extra_topic(&mut self) {
        let copies = checker::read(&self.kafka.log, "copies");
        let is_read = self
            .input
            .before_end(&self.input.extras)
            .iter()
            .all(|it| copies.contains(&(it.key, vec![it.id])));
        if is_read && self.kafka.topics.remove(&format!("extra{}", self.extra_topic)).is_some() {
            self.kafka.note("topic deleted");
            self.extra_topic += 1;
        }
    }

    fn stir(&mut self) {
        let kafka = &mut self.kafka;
        let node = &mut self.nodes[kafka.random.usize(..3)];
        match kafka.random.u32(..200) {
            0..70 => {
                let sent = self.send("in");
                self.input.events.push(sent);
            }
            70..90 => {
                let sent = self.send("other");
                self.input.others.push(sent);
            }
            90..96 => self.write_to_extra_topic(),
            96..126 => self.delete_extra_topic(),
            126 => node.crash(kafka),
            127 => node.freeze(kafka),
            128..130 => {
                let group = kafka.group(&kafka.directions.clone());
                group.members.clone().into_keys().take(1).for_each(|member| group.remove(member));
            }
            130..133 => self.fix(),
            133..138 => self.redrive(),
            138 => {
                kafka.note("pause");
                self.kafka.order(|orders| orders.paused = true);
            }
            139..160 if kafka.directions.orders.paused => {
                self.kafka.order(|orders| orders.paused = false)
            }
            160..166 => {
                kafka.changelogs().iter().for_each(|changelog| kafka.log.compact(changelog))
            }
            166..170 if self.moving.is_none() => self.begin_move(),
            170..172 => {
                kafka.note("topic grown");
                let topic = kafka.random.choice(["in", "other"]).unwrap();
                kafka.topics.entry(topic.into()).and_modify(|count| *count = (*count + 2).min(6));
            }
            _ => {}
        }
    }
}
