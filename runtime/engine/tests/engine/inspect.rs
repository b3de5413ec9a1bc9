//! Looking into state, and running plans for what they would give.

use std::sync::Arc;

use brooklet_engine::Division;
use brooklet_engine::function::{
    Accumulators, Crash, Event, Function, Groups, Outputs, Processed, Records,
};
use brooklet_engine::inspect::{
    Entry, Listing, Recent, Sample, StateCopy, StateOwner, Trial, compare, stateful_steps,
};
use brooklet_plan::{Placement, Plan};
use brooklet_record::batch::Column;
use brooklet_record::time::Time;
use serde_json::json;

use crate::functions::{Native, json_of};
use crate::harness::{NOW, Run, functions_of, pipeline, plan, record};

const TASKS: u32 = 3;

/// Asks only the tasks that the owner names.
fn list(run: &mut Run, text: &str, step: &str, key: Option<&str>, room: usize) -> Listing {
    let (plan, key) = (plan(text).unwrap(), key.map(str::as_bytes));
    let owner = StateOwner::of(&plan, step).unwrap();
    let mut count = 0;
    run.local.visit_state(|_, task, _, _| count = count.max(task + 1));
    let tasks = owner.tasks(&plan, key, |_| Placement::among(count));
    let mut listing = Listing { room, room_bytes: 1 << 20, ..Listing::default() };
    run.local.visit_state(|stage, task, watermark, state| {
        if tasks.contains(&(stage.into(), task)) {
            owner.list(stage, key, watermark, state, &mut listing).unwrap();
        }
    });
    listing
}

/// Each as `KIND [SIDE] [START..END] [@TIME] [VALUE] [due WATERMARK]`.
fn entries(run: &mut Run, text: &str, step: &str, key: &str) -> Vec<String> {
    let describe = |Entry { kind, side, record, due_at }: Entry| {
        assert_eq!(record.key.as_deref(), Some(key.as_bytes()));
        let parts = [
            Some(format!("{kind:?}")),
            side.map(|side| format!("[{side}]")),
            record.window.map(|window| format!("{}..{}", window.start.0, window.end.0)),
            record.time.finite().map(|time| format!("@{time}")),
            record.value.map(|value| String::from_utf8(value).unwrap()),
            due_at.finite().map(|due| format!("due {due}")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    };
    let listing = list(run, text, step, Some(key), 100);
    assert!(!listing.truncated);
    listing.entries.into_iter().map(describe).collect()
}

fn aggregate(settings: &str) -> String {
    pipeline(
        "grace = '1s'",
        &format!("[steps.out]\nfrom = 'in'\naggregate = 't/collect'\n{settings}"),
    )
}

#[test]
fn accumulators_are_shown_with_their_windows_and_when_those_close() {
    for (settings, expected) in [
        ("", &["Accumulator [1,2]"][..]),
        ("ttl = '1m'", &["Accumulator [1,2]", "Expiry due 69200"]),
        (
            "window.tumbling = '10s'",
            &["Window 0..10000 [1] due 10000", "Window 10000..20000 [2] due 20000"],
        ),
        ("window.session = '5s'", &["Window 9500..10200 [1,2] due 15201"]),
        (
            "window = { hopping = '10s', every = '4s' }",
            &["Pane 8000..10000 [1] due 10000", "Pane 10000..12000 [2] due 14000"],
        ),
        (
            "window.sliding = '5s'",
            &["Pane 9500..9501 [1] due 9501", "Pane 10200..10201 [2] due 10201"],
        ),
        (
            "window.tumbling = '1m'\nclock = 'key'",
            &["Window 0..60000 [1,2] due 60000", "KeyClock @9200"],
        ),
        ("ordered = true", &["Held [0] @9500 1 due 9501", "Held [0] @10200 2 due 10201"]),
    ] {
        let text = aggregate(settings);
        let mut run = Run::new(&text);
        run.feed(0, [record("a", 9_500, 1), record("ab", 9_600, 7), record("a", 10_200, 2)]);
        assert_eq!(entries(&mut run, &text, "out", "a"), expected, "{settings}");
        assert_eq!(entries(&mut run, &text, "out", ""), [""; 0], "{settings}");
    }
}

#[test]
fn a_window_closes_exactly_when_its_entry_said_it_would() {
    for window in
        ["tumbling = '10s'", "session = '3s'", "sliding = '5s'", "hopping = '10s', every = '4s'"]
    {
        let text = aggregate(&format!("window = {{ {window} }}"));
        let mut run = Run::new(&text);
        run.feed(0, [record("a", 8_500, 1)]);
        let mut closed = 0;
        // Another key moves the watermark, which trails it by the grace.
        while let Some(entry) = list(&mut run, &text, "out", Some("a"), 1).entries.pop() {
            let mut results = |watermark: i64| {
                let results = run.feed(0, [record("other", watermark + 1_000, 0)]).take();
                results.iter().filter(|result| result.starts_with("a ")).count()
            };
            if entry.due_at == Time::NONE {
                break;
            }
            assert_eq!([results(entry.due_at.0 - 1), results(entry.due_at.0)], [0, 1], "{window}");
            closed += 1;
        }
        assert_eq!(closed, if window.starts_with("hopping") { 3 } else { 1 }, "{window}");
    }
}

#[test]
fn a_process_shows_its_state_and_its_own_timers() {
    for (ttl, expiry) in [("", None), ("ttl = '1m'", Some("Expiry due 60010"))] {
        let text = pipeline("", &format!("[steps.out]\nfrom = 'in'\nprocess = 't/remind'\n{ttl}"));
        let mut run = Run::new(&text);
        run.feed(0, [record("b", 5, json!({"set": 400}))]);
        run.feed(0, [record("a", 10, json!({"set": 500, "wall": NOW + 1}))]);
        let wall = format!("WallTimer @{}", NOW + 1);
        let expected = ["Process 1", "Timer @500 due 501", &wall].into_iter().chain(expiry);
        assert_eq!(entries(&mut run, &text, "out", "a"), expected.collect::<Vec<_>>());
    }
}

#[test]
fn joins_show_waiting_records_and_the_rows_of_their_tables() {
    let join = |left: &str, right: &str, settings: &str| {
        let other = format!("[sources.other]\ntopic = 'other'\ngrace = '1s'\n{right}");
        let step = format!("[steps.out]\nfrom = 'in'\nwith = 'other'\njoin = 't/pair'\n{settings}");
        let text = pipeline(&format!("grace = '1s'\n{left}"), &format!("{other}\n{step}"));
        let mut run = Run::spread(&text, TASKS, 1);
        run.feed(1, [record("a", 2_000, "right"), record("b", 2_000, "another")]);
        run.feed(0, [record("a", 1_000, "left")]);
        (run, text)
    };
    let (mut run, text) = join("", "", "before = '1s'\nafter = '5s'");
    let waiting = [r#"Waiting [0] @1000 "left" due 6001"#, r#"Waiting [1] @2000 "right" due 3001"#];
    assert_eq!(entries(&mut run, &text, "out", "a"), waiting);
    assert_eq!(stateful_steps(&plan(&text).unwrap()), ["out"]);

    let (left, right) = (r#"Row [0] "left""#, r#"Row [1] "right""#);
    let (mut run, text) = join("table = true", "table = true", "");
    assert_eq!(entries(&mut run, &text, "out", "a"), [left, right]);
    assert_eq!(entries(&mut run, &text, "in", "a"), [left]);

    for table in ["table = true", "table = true\nbroadcast = true"] {
        let (mut run, text) = join("", table, "kind = 'left'");
        assert_eq!(entries(&mut run, &text, "other", "a"), [right], "{table}");
        assert_eq!(stateful_steps(&plan(&text).unwrap()), ["other", "out"]);
    }
}

#[test]
fn every_key_is_found_after_a_repartition_and_listings_are_bounded() {
    let text = aggregate("key = 'k'");
    let mut run = Run::spread(&text, TASKS, 2);
    run.feed(0, (0..20).map(|key| record("same", 0, json!({ "k": key }))));
    for key in 0..20 {
        let expected = [format!(r#"Accumulator [{{"k":{key}}}]"#)];
        assert_eq!(entries(&mut run, &text, "out", &key.to_string()), expected);
    }
    let mut listed = |room| {
        let listing = list(&mut run, &text, "out", None, room);
        (listing.entries.len(), listing.truncated)
    };
    assert_eq!([listed(20), listed(19)], [(20, false), (19, true)]);
}

fn trial(text: &str) -> Trial {
    let plan = Arc::new(plan(text).unwrap());
    let functions = functions_of(&plan);
    Trial {
        plan,
        functions,
        payloads: Default::default(),
        now: Time(NOW),
        is_overdue: Box::new(|| false),
    }
}

fn each_entry(run: &mut Run, mut visit: impl FnMut(&str, u32, &[u8], &[u8])) {
    run.local.visit_state(|stage, task, _, state| {
        let mut visit = |key: &[u8], value: &[u8]| {
            visit(stage, task, key, value);
            true
        };
        state.scan(&[], &mut visit).unwrap();
    });
}

#[test]
fn a_preview_goes_on_from_state_with_fresh_clocks_and_pairs_what_differs() {
    let text = |filter: &str| {
        let steps = format!(
            "steps.kept = {{ from = 'in', {filter} }}
             steps.out = {{ from = 'kept', aggregate = 't/collect', window.tumbling = '10s', clock = 'key' }}"
        );
        pipeline("grace = '0s'", "").replace("name = 'p'", &format!("name = 'p'\n{steps}"))
    };
    let (current, candidate) = (text("map = 't/route'"), text("filter = 't/positive'"));
    let mut run = Run::new(&current);
    run.feed(0, [record("a", 55_000, 2)]);
    let (mut state, running) = (StateCopy::default(), run.plan.clone());
    let index_of = |name: &str| running.stages.iter().position(|it| it.name == name).unwrap();
    each_entry(&mut run, |stage, task, key, value| state.add((index_of(stage), task), key, value));
    let placements = vec![Placement::among(1); running.stages.len()];
    let preview = |trial: Trial, input: &[Recent]| {
        let succession = trial.plan.succession(&running, &Default::default());
        let from = Division { plan: &running, placements: &placements };
        trial.preview(Some((&state, from, &succession)), input)
    };

    let records = [("a", 1_000, 4), ("b", 2_000, -2), ("c", 3_000, 1), ("a", 51_000, 3)];
    let records = (0..).zip(records.map(|(key, time, value)| record(key, time, value))).collect();
    let input = [Recent { topic: "in".into(), partition: 0, records }];
    let [before, after] = [&current, &candidate].map(|text| preview(trial(text), &input));
    assert_eq!((before.late, after.late), (0, 0));
    let sinks = compare(&before.written, &after.written);
    let values = sinks["sink"].differences.iter().map(|(before, after)| {
        json!([before, after].map(|record| json_of(record.and_then(|it| it.value.as_deref()))))
    });
    let expected = [json!([[-2], null]), json!([null, [1]]), json!([[2], [2, 3]])];
    assert_eq!((sinks["sink"].same, values.collect::<Vec<_>>()), (1, expected.into()));

    let overdue = preview(Trial { is_overdue: Box::new(|| true), ..trial(&current) }, &input);
    assert_eq!(
        (overdue.is_cut_short, overdue.halted.as_deref()),
        (true, Some("it ran out of time"))
    );
}

#[test]
fn a_replay_puts_a_letter_in_at_its_own_step() {
    let text = |function: &str| {
        let steps = format!(
            "[steps.wrapped]\nfrom = 'in'\nmap = 't/wrap'
             [steps.out]\nfrom = 'wrapped'\nkey = 'group'\naggregate = 't/{function}'\nwindow.tumbling = '1s'"
        );
        pipeline("grace = '0s'", &steps)
    };
    let mut run = Run::new(&text("first_only"));
    run.feed(0, [record("a", 100, 7), record("a", 200, 7)]);
    let [letter] = &run.seen.failed[..] else { panic!("{:?}", run.seen.failed) };
    let outcome = trial(&text("collect")).replay(letter, &[]);
    let given: Vec<_> = outcome.given.iter().map(|it| json_of(it.value.as_deref())).collect();
    assert_eq!((given, outcome.written.len(), outcome.failed), (vec![json!([{"group": 7}])], 1, 0));
}

/// Crashes on any call that is given the stored bytes `unreadable`.
struct Picky {
    native: Native,
    unreadable: &'static str,
}

impl Picky {
    fn read(&self, stored: &Column) -> Result<(), Crash> {
        match stored.iter().any(|cell| cell == Some(self.unreadable.as_bytes())) {
            true => Err(Crash::new("no such field\n  at decode".into())),
            false => Ok(()),
        }
    }
}

impl Function for Picky {
    fn call_bytes(&self) -> usize {
        self.native.call_bytes()
    }

    fn transform(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        self.native.transform(records)
    }

    fn fold(
        &mut self,
        stored: &Column,
        records: Records<'_>,
        groups: &Groups,
    ) -> Result<Accumulators, Crash> {
        self.read(stored).and_then(|()| self.native.fold(stored, records, groups))
    }

    fn merge(&mut self, stored: &Column, ends: &[u32]) -> Result<Accumulators, Crash> {
        self.read(stored).and_then(|()| self.native.merge(stored, ends))
    }

    fn finish(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        self.read(records.batch.values()).and_then(|()| self.native.finish(records))
    }

    fn join(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        self.native.join(records)
    }

    fn process(
        &mut self,
        stored: &Column,
        records: Records<'_>,
        events: &[Event],
        now: Time,
    ) -> Result<Processed, Crash> {
        self.read(stored).and_then(|()| self.native.process(stored, records, events, now))
    }
}

fn verdict(plan: &Plan, sample: &Sample, unreadable: [&'static str; 2]) -> Option<String> {
    let [mut current, mut candidate] = unreadable.map(|unreadable| Picky {
        native: Native(plan.functions[sample.function].clone()),
        unreadable,
    });
    sample.first_unreadable(&mut current, &mut candidate, Time(NOW), &|| false)
}

#[test]
fn a_sample_finds_state_that_only_the_new_function_cannot_read() {
    let process = pipeline("", "[steps.out]\nfrom = 'in'\nprocess = 't/remind'");
    for (text, stored) in [
        (aggregate(""), "[5,6]"),
        (aggregate("window.session = '1m'"), "[5,6]"),
        (aggregate("window = { hopping = '1m', every = '10s' }"), "[5,6]"),
        (process, "2"),
    ] {
        let (plan, mut run) = (plan(&text).unwrap(), Run::new(&text));
        run.feed(0, [record("a", 1, 4), record("b", 2, 5), record("b", 3, 6)]);
        let [mut offered, mut taken] = [(); 2].map(|()| Sample::for_each_step(&plan).remove(0));
        each_entry(&mut run, |_, _, key, value| offered.offer(key, value));
        run.local.visit_state(|_, _, _, state| taken.take_from(state).unwrap());
        for sample in [&offered, &taken] {
            let refusal = verdict(&plan, sample, ["", stored]);
            assert_eq!(refusal.as_deref(), Some("key \"b\": no such field"), "{text}");
            assert_eq!(verdict(&plan, sample, [stored, stored]), None);
            assert_eq!(verdict(&plan, sample, ["", ""]), None);
        }
    }
}
