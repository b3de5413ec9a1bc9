//! The five pipelines, their input, and what they must make of it, worked out naively.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

pub(super) const PARTITIONS: u32 = 6;
pub(super) const EVENTS: &str = "input.events";
pub(super) const REPLIES: &str = "input.replies";
/// The job that reads both inputs as tables.
pub(super) const TABLES: &str = "tables";

/// Input is made one window at a time, and no result depends on two of those rounds.
pub(super) const WINDOW_MS: i64 = 5000;
/// A record is sent up to this long after its time, which is less than the sources' grace.
const DISORDER_MS: i64 = 1500;
const WITHIN_MS: i64 = 3000;
const REMINDER_MS: i64 = 4000;
/// More than a worker buffers, so that it opens its transaction long before it commits.
const LARGE_BYTES: i64 = 550_000;
const LARGE_PER_ROUND: i64 = 10;

pub(super) struct Job {
    pub(super) name: &'static str,
    /// The keys of its step beside `from`, and after them any further source.
    step: &'static str,
    pub(super) inputs: &'static [&'static str],
    /// A move deletes the changelogs, so the job whose aborts are to be found there stays as it is.
    pub(super) is_moved: bool,
}

pub(super) const JOBS: [Job; 5] = [
    Job { name: "stateless", step: r#"map = "faulty/obey""#, inputs: &[EVENTS], is_moved: true },
    Job {
        name: "window",
        step: r#"
            key = "region"
            aggregate = "toolkit/stats"
            params.field = "amount"
            window.tumbling = "5s"
        "#,
        inputs: &[EVENTS],
        is_moved: true,
    },
    Job {
        name: "join",
        step: r#"
            key = "id"
            with = "replies"
            with_key = "event"
            join = "toolkit/pair"
            kind = "left"
            within = "3s"

            [sources.replies]
            topic = "input.replies"
            time = "time"
            grace = "2s"
            on_idle = "wait"
        "#,
        inputs: &[EVENTS, REPLIES],
        is_moved: false,
    },
    Job { name: "timers", step: r#"process = "faulty/remind""#, inputs: &[EVENTS], is_moved: true },
    Job {
        name: TABLES,
        step: r#"
            with = "replies"
            foreign_key = "clerk"
            kind = "left"
            select = "events.id AS event, replies.id AS reply"

            [sources.replies]
            topic = "input.replies"
            table = true
        "#,
        inputs: &[EVENTS, REPLIES],
        // A reshaped job's new step would lack the table's rows.
        is_moved: false,
    },
];

/// The step that a reshaped job has besides.
pub(super) const BRANCH: &str = "branch";

impl Job {
    /// Sources wait for idle partitions, or a long outage could rightly make records late.
    pub(super) fn pipeline(&self, tasks: u32, is_reshaped: bool) -> String {
        let (name, was) = if is_reshaped { ("renamed", "last") } else { ("last", "renamed") };
        let branch = format!(
            r#"steps.{BRANCH} = {{ from = "events", key = "amount", aggregate = "toolkit/count" }}"#
        );
        let (step, branch) = (self.step, if is_reshaped { &*branch } else { "" });
        let is_table = self.name == TABLES;
        format!(
            r#"
            tasks = {tasks}
            sources.events = {{ topic = "input.events", time = "time", grace = "2s", on_idle = "wait", table = {is_table} }}
            sinks.out = {{ from = "{name}", topic = "${{name}}.out" }}
            {branch}

            [steps.{name}]
            was = "{was}"
            from = "events"
            {step}
            "#
        )
    }

    pub(super) fn sink(&self) -> String {
        format!("{}.out", self.name)
    }

    /// Its dead-letter and late topics, which must stay empty.
    pub(super) fn rejects(&self) -> [String; 2] {
        ["dead-letters", "late"].map(|topic| format!("{}.{topic}", self.name))
    }
}

pub(super) struct Expected {
    pub(super) topic: &'static str,
    pub(super) key: String,
    pub(super) value: Value,
    /// Where a key's records must keep their order: this one's place in it.
    pub(super) place: Option<SendOrder>,
}

/// When an input is to be sent, and a number that breaks ties.
pub(super) type SendOrder = (i64, u64);

pub(super) struct Input {
    pub(super) topic: &'static str,
    pub(super) partition: Option<u32>,
    pub(super) key: String,
    pub(super) value: String,
}

#[derive(Default)]
pub(super) struct Round {
    pub(super) inputs: BTreeMap<SendOrder, Input>,
    pub(super) results: Vec<Expected>,
}

pub(super) struct Model {
    random: fastrand::Rng,
    events_per_round: i64,
    /// Where the next round's window starts.
    pub(super) start: i64,
    ids: u64,
    /// Each large result has a size of its own, which is all that tells it from the others.
    large_bytes: i64,
}

impl Model {
    pub(super) fn new(seed: u64, events_per_second: u32, now: i64) -> Model {
        Model {
            random: fastrand::Rng::with_seed(seed),
            events_per_round: i64::from(events_per_second) * WINDOW_MS / 1000,
            start: now - now % WINDOW_MS,
            ids: 0,
            large_bytes: LARGE_BYTES,
        }
    }

    pub(super) fn next_round(&mut self) -> Round {
        let mut round = Round::default();
        let mut amounts: BTreeMap<String, Vec<u32>> = BTreeMap::new();
        let mut timers = BTreeSet::new();
        for number in 0..self.events_per_round {
            let time = self.start + number * WINDOW_MS / self.events_per_round;
            let place = self.place(time);
            let (id, amount) = (place.1, self.random.u16(..));
            let region = format!("region-{}", self.random.u8(..60));
            let mut event = json!({ "id": id, "time": time, "region": region, "amount": amount });
            // Some clerks never reply, and some events have none.
            event["clerk"] = json!((amount % 10 > 0).then(|| format!("clerk-{}", amount % 110)));
            amounts.entry(region).or_default().push(amount.into());

            let mut key = format!("user-{}", self.random.u8(..200));
            if self.random.u8(..20) == 0 {
                key = format!("wall-{id}");
                event["wall_after"] = REMINDER_MS.into();
                round.expect("timers.out", &key, json!({ "key": key }), None);
            } else {
                let at = time + REMINDER_MS;
                event["event_at"] = at.into();
                if timers.insert((key.clone(), at)) {
                    round.expect("timers.out", &key, json!({ "key": key, "at": at }), None);
                }
            }

            let mut copy = event.clone();
            if self.random.i64(0..self.events_per_round) < LARGE_PER_ROUND {
                self.large_bytes += 1;
                event["grow"] = self.large_bytes.into();
                copy = json!({ "padding": self.large_bytes });
            }
            round.expect("stateless.out", &key, copy, Some(place));

            self.reply_to(&event, (id, time), &mut round);
            round.send(EVENTS, (place, None), key, event);
        }
        for (region, amounts) in amounts {
            let (count, sum) = (amounts.len(), amounts.iter().sum::<u32>());
            let summary = json!({
                "key": region, "windowStart": self.start, "windowEnd": self.start + WINDOW_MS,
                "count": count, "sum": sum, "avg": f64::from(sum) / count as f64,
                "min": amounts.iter().min(),
                "max": amounts.iter().max(),
            });
            round.expect("window.out", &region, summary, None);
        }
        self.start += WINDOW_MS;
        round
    }

    /// An event gets up to two replies, and some come too long after it to be its partner.
    fn reply_to(&mut self, event: &Value, (id, time): (u64, i64), round: &mut Round) {
        let mut partners = Vec::new();
        for _ in 0..self.random.u8(..=2) {
            let delay = self.random.i64(0..=40) * 100;
            let place = self.place(time + delay);
            let reply = json!({ "id": place.1, "event": id, "time": time + delay });
            if delay <= WITHIN_MS {
                partners.push(reply.clone());
            }
            round.send(REPLIES, (place, None), format!("clerk-{}", place.1 % 100), reply);
        }
        if partners.is_empty() {
            partners.push(Value::Null);
        }
        for partner in partners {
            let pair = json!({ "left": event, "right": partner });
            round.expect("join.out", &id.to_string(), pair, None);
        }
    }

    /// A later record in each partition, which ends every window, wait and timer but its own.
    pub(super) fn closing_round(&mut self) -> Round {
        let (mut round, time) = (Round::default(), self.start + 2 * WINDOW_MS);
        for partition in 0..PARTITIONS {
            let (place, key) = (self.place(time), format!("end-{partition}"));
            let event = json!({ "id": place.1, "time": time, "region": "end", "amount": 0 });
            round.expect("stateless.out", &key, event.clone(), None);
            round.send(EVENTS, (place, Some(partition)), key.clone(), event);
            let reply = json!({ "event": "none", "time": time });
            round.send(REPLIES, (self.place(time), Some(partition)), key, reply);
        }
        round
    }

    fn place(&mut self, time: i64) -> SendOrder {
        self.ids += 1;
        (time + self.random.i64(0..=DISORDER_MS), self.ids)
    }
}

impl Round {
    /// The input is read back too, so that a fault in writing it is not taken for the pipelines'.
    fn send(
        &mut self,
        topic: &'static str,
        (place, partition): (SendOrder, Option<u32>),
        key: String,
        value: Value,
    ) {
        self.expect(topic, &key, value.clone(), Some(place));
        self.inputs.insert(place, Input { topic, partition, key, value: value.to_string() });
    }

    fn expect(&mut self, topic: &'static str, key: &str, value: Value, place: Option<SendOrder>) {
        self.results.push(Expected { topic, key: key.into(), value, place });
    }
}

/// A result as the model gives it: padding by its length, and a wall timer without its time.
pub(super) fn as_modelled(key: &str, mut value: Value) -> Value {
    if let Some(bytes) = value["padding"].as_str().map(str::len) {
        value["padding"] = bytes.into();
    }
    if let Some(fields) = value.as_object_mut().filter(|_| key.starts_with("wall-")) {
        fields.remove("at");
    }
    value
}
