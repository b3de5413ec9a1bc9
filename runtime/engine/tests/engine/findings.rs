//! Likely mistakes in a pipeline file, as its records show them.

use serde_json::json;

use crate::harness::{Run, pipeline, record};

fn notices(run: &mut Run) -> Vec<String> {
    let local = &run.restart().local;
    local.findings().notices(&local.step_counters()).into_iter().collect()
}

#[test]
fn a_field_is_named_until_a_record_of_any_task_has_it() {
    let step =
        "[steps.out]\nfrom = 'in'\nfilter = 't/positive'\nparams = { field = 'order.cents' }";
    let mut run = Run::spread(&pipeline("", step), 2, 2);
    assert_eq!(notices(&mut run), [""; 0]);
    run.feed(0, [record("a", 0, json!({ "order": { "Cents": 1 } }))]);
    let named = r#""out": no record has had the field "order.cents"; did you mean "order.Cents"?"#;
    assert_eq!(notices(&mut run), [named]);
    run.feed(1, [record("b", 0, json!({ "order": { "cents": null } }))]);
    assert_eq!(notices(&mut run), [""; 0]);
}

#[test]
fn most_is_more_than_half() {
    let step = "[steps.out]\nfrom = 'in'\naggregate = 't/collect'\nwindow = { tumbling = '10ms' }";
    for (bad, fate) in [(record("a", 0, 1), "are late"), (record("a", 50, "error"), "fail")] {
        let mut run = Run::new(&pipeline("grace = '0s'", step));
        assert_eq!(notices(run.feed(0, [record("a", 50, 1), bad.clone()])), [""; 0]);
        let found = notices(run.feed(0, [bad]));
        assert!(found[0].starts_with(&format!("\"out\": most records (66%) {fate}")), "{found:?}");
    }
}

#[test]
fn a_join_is_named_only_if_most_records_find_no_partner() {
    for (other, settings) in [("table = true", "kind = 'inner'"), ("grace = '0s'", "within = '1s'")]
    {
        for (prefix, expected) in [("", 0), ("other", 1)] {
            let steps = format!(
                "[sources.other]\ntopic = 'other'\n{other}\n\
                 [steps.out]\nfrom = 'in'\nwith = 'other'\njoin = 't/pair'\n{settings}"
            );
            let mut run = Run::new(&pipeline("grace = '0s'", &steps));
            run.feed(1, (0..10).map(|key| record(&format!("{prefix}{key}"), 0, 1)));
            run.feed(0, (0..10).map(|key| record(&key.to_string(), 0, 1)));
            let found = notices(run.finish());
            assert_eq!(
                found.iter().filter(|it| it.contains("(100%) find no partner")).count(),
                expected
            );
            assert_eq!(found.len(), expected);
        }
    }
}

#[test]
fn a_dead_letter_names_a_bare_nan_and_not_one_in_a_string() {
    let mut run =
        Run::new(&pipeline("key = 'k'", "[steps.out]\nfrom = 'in'\nfilter = 't/positive'"));
    for payload in [r#"{"n": NaN, "k": 1}"#, r#"{"n": [1, Infinity]}"#, r#"{"n": ": NaN"}"#] {
        run.feed(0, [brooklet_record::Record { value: Some(payload.into()), ..record("", 0, 0) }]);
    }
    let named = run
        .seen
        .failed
        .iter()
        .map(|failed| failed.reason.split_once("the value holds ").map(|it| &it.1[..3]));
    assert_eq!(named.collect::<Vec<_>>(), [Some("NaN"), Some("Inf"), None]);
}
