//! Moving state to other tasks, stages and names.

use brooklet_engine::Skip;
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::harness::{NOW, Run, pipeline, plan_after, plan_by_partition, record, seeded, sorted};
use crate::spread_keys::{STEPS, file, records};
use crate::window_model::inputs;

/// With [`STEPS`], these keep every kind of entry.
const MORE_STEPS: &[&str] = &[
    "aggregate = 't/collect'\nttl = '900ms'",
    "aggregate = 't/collect'\nkey = 'set'\nwindow = { tumbling = '900ms' }\nemit = 'updates'",
    "aggregate = 't/collect'\nglobal = true\nwindow = { sliding = '700ms' }\nemit = 'updates'",
    "aggregate = 't/collect'\nwindow = { session = '400ms' }\nclock = 'key'\nttl = '2s'",
    "process = 't/remind'\nttl = '900ms'",
    "table = true\nordered = true",
    "join = 't/pair'\nwith = 'rows'\nkind = 'left'\n[steps.rows]\nfrom = 'other'\ntable = true",
    "join = 't/pair'\nwith = 'rows'\nkind = 'left'\nordered = true\n[steps.rows]\nfrom = 'other'\ntable = true",
    "table = true\n[steps.regrouped]\nfrom = 'out'\nglobal = true\naggregate = 't/collect'\n\
     [sinks.groups]\nfrom = 'regrouped'\ntopic = 'groups'",
];

/// The same pipeline with its step renamed, its source too, and a re-keyed branch beside them.
fn reshaped(file: &str) -> String {
    let file = file
        .replace("[steps.out]", "[steps.later]\nwas = 'out'")
        .replace("from = 'out'", "from = 'later'");
    let file =
        file.replace("[sources.in]", "[sources.first]").replace("from = 'in'", "from = 'first'");
    file + "[steps.branch]\nfrom = 'first'\nkey = 'id'\naggregate = 't/collect'"
}

fn all_results(run: &mut Run) -> (Vec<String>, Vec<i64>) {
    let written = run.finish().seen.written.iter();
    let written =
        written.map(|it| json!([it.sink, it.key, it.time, format!("{:?}", it.window), it.value]));
    (sorted(written), run.late_offsets())
}

proptest! {
    #![proptest_config(seeded(25))]

    /// The grace is short, so that what is late must be the same too.
    #[test]
    fn moves_change_no_result(input in inputs(), moves in vec(prop::option::weighted(0.15, (1..=5_u32, any::<bool>())), 100)) {
        for step in STEPS.iter().chain(MORE_STEPS) {
            let files = [file(8, step), reshaped(&file(8, step))];
            let [mut moving, mut staying] = [2, 2].map(|tasks| Run::spread(&files[0], tasks, 3));
            for ((source, partition, record), next) in records(&input).into_iter().zip(&moves) {
                if let Some((tasks, is_reshaped)) = *next {
                    let has_branch = moving.plan.pipeline.steps.iter().any(|it| it.name == "branch");
                    let dropped = Vec::from_iter((has_branch && !is_reshaped).then_some("branch"));
                    moving = moving.moved(&files[usize::from(is_reshaped)], tasks, &dropped).unwrap();
                    staying.commit();
                }
                for run in [&mut moving, &mut staying] {
                    run.feed(3 * source + partition, [record.clone()]);
                }
            }
            prop_assert_eq!(all_results(&mut moving), all_results(&mut staying), "{}", step);
        }
    }

    /// No window closes before the move, for those that did could not be taken back.
    #[test]
    fn states_that_release_0_1_0_split_are_merged(input in inputs(), cut in 0..100_usize, tasks in 1..=4_u32) {
        let merging = STEPS.iter().filter(|it| it.starts_with("aggregate = 't/collect'") && !it.contains("ordered"));
        for step in merging {
            let text = pipeline("grace = '1h'", &format!("[steps.out]\nfrom = 'in'\n{step}"));
            let (mut split, mut whole) = (Run::of(&plan_by_partition(&text), 3, 3), Run::spread(&text, 3, 3));
            let records = records(&input);
            for (id, (_, partition, record)) in records.iter().enumerate() {
                for run in [&mut split, &mut whole] {
                    run.feed(*partition, [record.clone()]);
                }
                if id == cut % records.len() {
                    split = split.moved(&text, tasks, &[]).unwrap();
                }
            }
            let [split, whole] = [split, whole].map(|mut run| {
                let members = |value: &Value| sorted(value.as_array().unwrap().clone());
                let written = run.finish().seen.written.iter();
                let last = written.map(|it| ((it.key.clone(), format!("{:?}", it.window)), members(&it.value)));
                std::collections::BTreeMap::from_iter(last)
            });
            prop_assert_eq!(split, whole, "{}", step);
        }
    }
}

fn only(step: &str) -> String {
    pipeline("grace = '0s'", &format!("[steps.out]\nfrom = 'in'\n{step}"))
}

#[test]
fn states_that_cannot_be_merged_name_their_key_and_the_way_on() {
    for step in ["aggregate = 't/collect_unmergeable'", "process = 't/remind'"] {
        let with_keys = |keys: [&str; 2]| {
            let mut run = Run::of(&plan_by_partition(&only(step)), 2, 2);
            run.feed(0, [record(keys[0], 1, 1)]).feed(1, [record(keys[1], 2, 2)]);
            run
        };
        assert!(with_keys(["a", "b"]).moved(&only(step), 3, &[]).is_ok());
        let refusal = with_keys(["a", "a"]).moved(&only(step), 3, &[]).err().unwrap();
        assert!(
            refusal.contains("the key \"a\"") && refusal.contains("--drop-state out"),
            "{refusal}"
        );
        let dropped = with_keys(["a", "a"]).moved(&only(step), 3, &["out"]).unwrap();
        assert_eq!(dropped.local.state_entries(), 0);
    }
}

#[test]
fn a_wall_timer_is_moved_with_its_key() {
    let text = only("process = 't/remind'");
    let mut run = Run::spread(&text, 2, 1);
    run.feed(0, ["a", "b", "c"].map(|key| record(key, 1, json!({ "wall": NOW + 501 })))).take();
    let mut run = run.moved(&text, 5, &[]).unwrap();
    assert_eq!([run.wait_until(500).take().len(), run.wait_until(501).take().len()], [0, 3]);
}

#[test]
fn a_new_step_gives_no_window_that_began_before_it() {
    for (window, expected) in [
        ("tumbling = '10ms'", &["a 20..30 [21,28]", "a 40..50 [40]"][..]),
        (
            "hopping = '20ms', every = '10ms'",
            &["a 20..40 [21,28]", "a 30..50 [40]", "a 40..60 [40]"],
        ),
        ("session = '7ms'", &["a 40..40 [40]"]),
    ] {
        let mut run = Run::new(&only("map = 't/same'"));
        run.feed(0, [record("a", 12, 12)]).take();
        let step = format!("aggregate = 't/collect'\nwindow = {{ {window} }}");
        let mut run = run.moved(&only(&step), 2, &[]).unwrap();
        run.feed(0, [15, 21].map(|time| record("a", time, time)));
        let mut run = run.moved(&only(&step), 3, &[]).unwrap();
        assert_eq!(
            run.feed(0, [28, 40].map(|time| record("a", time, time))).finish().take(),
            expected
        );
        let mut skipped = run.local.step_counters()["out"].skipped.iter();
        assert!(matches!(skipped.next(), Some((Skip::BeforeStep, 1..))), "{window}");
    }
}

#[test]
fn a_new_join_calls_no_record_unmatched_whose_partner_it_may_have_missed() {
    let mut run = Run::new(&file(0, "map = 't/same'"));
    run.feed(1, [record("a", 10, "partner")]);
    let join = file(0, "join = 't/pair'\nwith = 'other'\nwithin = '5ms'\nkind = 'left'");
    let mut run = run.moved(&join, 2, &[]).unwrap();
    assert_eq!(
        run.feed(0, [record("a", 15, 15), record("a", 16, 16)]).finish().take(),
        ["a [16,null]"]
    );
}

#[test]
fn state_goes_only_when_it_is_dropped_by_name() {
    let of = |meaning: &str| {
        only(&format!("aggregate = 't/collect'\nparams = {{ meaning = '{meaning}' }}"))
    };
    let cents = || {
        let mut run = Run::new(&of("cents"));
        run.feed(0, [record("a", 1, 100)]).commit().take();
        run
    };
    assert!(cents().moved(&of("items"), 1, &[]).err().unwrap().contains("meaning = \"cents\""));
    assert!(
        cents().moved(&of("items"), 1, &["ot"]).err().unwrap().contains("did you mean \"out\"")
    );
    let mut items = cents().moved(&of("items"), 1, &["out"]).unwrap();
    assert_eq!(items.feed(0, [record("a", 2, 3)]).commit().take(), ["a [3]"]);
}

#[test]
fn two_steps_can_swap_their_names() {
    let steps = |[one, other]: [&str; 2], [was_one, was_other]: [&str; 2]| {
        format!(
            "[steps.{one}]\n{was_one}\nfrom = 'in'\naggregate = 't/collect'\n\
             [steps.{other}]\n{was_other}\nfrom = 'in'\nprocess = 't/remind'"
        )
    };
    let mut run = Run::new(&pipeline("", &steps(["out", "second"], ["", ""])));
    run.feed(0, [record("a", 1, 1)]).commit().take();
    let swapped = pipeline("", &steps(["second", "out"], ["was = 'out'", "was = 'second'"]));
    // The same file again must not swap them back.
    let mut run = run.moved(&swapped, 1, &[]).unwrap().moved(&swapped, 2, &[]).unwrap();
    assert_eq!(run.feed(0, [record("a", 2, 2)]).take(), [r#"a {"count":2}"#]);
}

#[test]
fn a_rollback_gives_each_step_its_own_state_whatever_has_had_its_name() {
    let counting = |steps: &[(&str, &str)]| {
        let step = |(name, was): &(&str, &str)| {
            format!("[steps.{name}]\n{was}\nfrom = 'in'\nprocess = 't/remind'\n")
        };
        pipeline("", &String::from_iter(steps.iter().map(step)))
    };
    let first = counting(&[("out", ""), ("second", "")]);
    for (later, dropped) in [
        (counting(&[("second", "was = 'out'"), ("out", "was = 'second'")]), &[][..]),
        (counting(&[("old", "was = 'out'"), ("out", ""), ("second", "")]), &["out"]),
    ] {
        // Only `out` has had the first record.
        let mut run = Run::new(&counting(&[("out", "")]));
        run.feed(0, [record("a", 1, 1)]);
        let run = run.moved(&first, 1, &[]).unwrap();
        let (target, run) = (run.plan.clone(), run.moved(&later, 1, &[]).unwrap());
        let plan = plan_after(&run.plan.heritage().going_back_to(&target), &first);
        let mut run = run.moved_to(plan, 1, dropped).unwrap();
        assert_eq!(run.feed(0, [record("a", 2, 2)]).take()[1], r#"a {"count":2}"#, "{later}");
    }
}

#[test]
fn a_source_that_comes_back_does_not_give_a_step_its_records_again() {
    let merging = |start: &str| {
        pipeline(
            "",
            &format!(
                "[sources.b]\ntopic = 'b'\nstart = '{start}'\n[steps.out]\nfrom = ['in', 'b']\naggregate = 't/collect'"
            ),
        )
    };
    let alone = pipeline("", "[steps.out]\nfrom = 'in'\naggregate = 't/collect'");
    let without_b = || {
        Run::new(&merging("earliest")).moved(&alone, 1, &[]).unwrap().moved(&alone, 2, &[]).unwrap()
    };
    assert!(
        without_b().moved(&merging("earliest"), 1, &[]).err().unwrap().contains("would read again")
    );
    assert!(without_b().moved(&merging("earliest"), 1, &["out"]).is_ok());
    assert!(without_b().moved(&merging("latest"), 1, &[]).is_ok());
}
