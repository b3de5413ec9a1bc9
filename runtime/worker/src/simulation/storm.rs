//! One schedule: input and faults for a while, and then calm.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use brooklet_plan::Plan;
use brooklet_record::time::Time;

use super::checker::{self, Input, JOIN_MILLIS, ROW_IDS, Sent, WINDOW_MILLIS};
use super::functions::plan;
use super::kafka::{Flaw, Kafka, START};
use super::node::{Node, run_until};
use crate::{Orders, Revision};

const TICK: Duration = Duration::from_millis(200);
const STORM: Duration = Duration::from_secs(25);
/// With no more faults, all must be committed within this. The longest freeze is part of it.
const CALM: Duration = Duration::from_secs(40);
const GROUPS: u64 = 3;

/// The third partition of `in` never has a record, so no window closes unless it is found idle.
const TOPICS: [(&str, u32); 3] = [("in", 3), ("other", 2), ("rows", 2)];

/// Where the sources of a backfill end, well within the storm.
const END: Time = Time(START.0 + 12_000);

static LIVE: LazyLock<Arc<Plan>> = LazyLock::new(|| plan_until("never"));
static BACKFILL: LazyLock<Arc<Plan>> = LazyLock::new(|| plan_until(&END.to_string()));

fn plan_until(end: &str) -> Arc<Plan> {
    plan(&format!(
        "name = 'p'
        sources.in = {{ topic = 'in', grace = '0s', idle = '1s', end = '{end}' }}
        sources.other = {{ topic = 'other', grace = '0s', idle = '1s', end = '{end}' }}
        sources.rows = {{ topic = 'rows', table = true, end = '{end}' }}
        sources.extra = {{ pattern = 'extra.*', end = '{end}' }}
        steps.checked = {{ from = 'in', map = 't/map' }}
        steps.copied = {{ from = 'extra', map = 't/map' }}
        steps.running = {{ from = 'checked', aggregate = 't/aggregate' }}
        steps.reminded = {{ from = 'in', process = 't/process' }}
        steps.windows = {{ from = 'in', key = 'group', aggregate = 't/aggregate', window = {{ tumbling = '{WINDOW_MILLIS}ms' }} }}
        steps.paired = {{ from = 'in', with = 'other', join = 't/join', within = '{JOIN_MILLIS}ms' }}
        steps.looked_up = {{ from = 'in', key = 'group', with = 'rows', join = 't/join', kind = 'inner' }}
        sinks.copies = {{ from = ['checked', 'copied'], topic = 'copies' }}
        sinks.totals = {{ from = 'running', topic = 'totals' }}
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
    last_id: u64,
    /// The pattern's topic that is written to, by its number.
    extra_topic: u32,
}

/// Runs the whole schedule and checks what was committed. Gives how often each thing happened.
pub(super) fn play(
    seed: u64,
    flaw: Option<Flaw>,
) -> Result<std::collections::BTreeMap<&'static str, u64>, String> {
    let (plan, end) = if seed % 4 == 3 { (&*BACKFILL, END) } else { (&*LIVE, Time::END) };
    let kafka = Kafka { flaw, is_stormy: true, ..Kafka::new(seed, plan, &TOPICS) };
    let mut storm = Storm {
        kafka,
        nodes: Default::default(),
        input: Input { end, ..Input::default() },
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
    storm.fix();
    storm.order(|orders| orders.paused = false);
    storm.run_for(Duration::from_millis(2 * WINDOW_MILLIS as u64))?;
    let last = storm.send("in");
    storm.input.events.push(last);
    let mut times_right = 0;
    // Something could still be doubled after all has been seen once.
    while times_right < 3 {
        storm.redrive();
        storm.run_for(Duration::from_secs(1))?;
        let mut checked = checker::check(&storm.input, &storm.kafka.log);
        if let Some(task) = storm.kafka.unfinished().filter(|_| end != Time::END) {
            checked = checked.and(Err(format!("a task has not finished: {task:?}")));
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
        if !self.kafka.happened.contains_key("finish")
            && self.kafka.wall() > self.input.end
            && self.kafka.unfinished().is_none()
        {
            self.kafka.note("finish");
            checker::check_all_that_needs_no_redrive(&self.input, &self.kafka.log)
                .map_err(|wrong| format!("it has finished, and {wrong}"))?;
        }
        Ok(())
    }

    /// A record's time is the present, so a watermark that is right makes none late.
    fn send(&mut self, topic: &str) -> Sent {
        self.last_id += 1;
        let (key, group) = (self.kafka.random.u64(..4), self.kafka.random.u64(..GROUPS));
        let sent = Sent { id: self.last_id, key, group, time: self.kafka.wall() };
        self.kafka.send((topic.into(), key as u32 % 2), (key, group, sent.id), sent.time);
        sent
    }

    fn order(&mut self, change: impl FnOnce(&mut Orders)) {
        let directions = &mut self.kafka.directions;
        change(Arc::make_mut(&mut directions.orders));
        directions.serial += 1;
    }

    fn redrive(&mut self) {
        let end = self
            .kafka
            .log
            .end(&(self.kafka.directions.revision.layout.dead_letter_topic().into(), 0));
        self.order(|orders| orders.redrive_to = [(0, end)].into());
    }

    fn fix(&mut self) {
        let directions = &mut self.kafka.directions;
        let Revision { plan, layout, modules, .. } = &*directions.revision;
        let (plan, layout, modules) = (plan.clone(), layout.clone(), modules.clone());
        directions.revision = Arc::new(Revision { number: 2, plan, layout, modules });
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
            128..130 => kafka
                .group
                .members
                .clone()
                .into_keys()
                .take(1)
                .for_each(|it| kafka.group.remove(it)),
            130..133 => self.fix(),
            133..138 => self.redrive(),
            138 => {
                kafka.note("pause");
                self.order(|orders| orders.paused = true);
            }
            139..160 if kafka.directions.orders.paused => {
                self.order(|orders| orders.paused = false)
            }
            160..166 => kafka.changelogs.iter().for_each(|changelog| kafka.log.compact(changelog)),
            _ => {}
        }
    }
}
