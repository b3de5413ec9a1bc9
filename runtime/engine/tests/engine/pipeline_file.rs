//! What `check` says about a pipeline file.

use std::collections::BTreeMap;

use brooklet_plan::definition::{Draft, Syntax};
use brooklet_plan::{Placement, Plan, Stage};
use brooklet_record::partitioner::{Hashing, Partitioner};

use crate::functions::Natives;
use crate::harness::{pipeline, plan};

const CRC32_OF_SIX: Hashing = Hashing { partitioner: Partitioner::Crc32, partitions: 6 };

#[test]
fn all_mistakes_are_reported_together_with_their_lines() {
    let text = "name = 'p'\n[sources.in]\ntopic = 'in'\ngrase = '1s'\n[steps.a]\nfrom = 'inn'\nmap = 't/side'\n\
                [steps.b]\nfrom = 'in'\naggregate = 't/collect'\nwindow = { tumbling = 5 }\n[sinks.out]\nfrom = 'b'\n";
    assert_eq!(
        plan(text).unwrap_err().to_string(),
        "line 4: source \"in\": unknown key \"grase\"; did you mean \"grace\"?\n\
         line 6: step \"a\": there is no source or step \"inn\"; did you mean \"in\"?\n\
         line 7: step \"a\": t/side needs the parameter \"side\"\n\
         line 11: step \"b\": window: tumbling: expected a duration such as \"30s\", found 5\n\
         line 12: sink \"out\": \"topic\" is missing"
    );
}

#[test]
fn json_has_the_same_shape_and_lines() {
    let text = "{\"name\": \"p\",\n\"sources\": {\"in\": {\"topic\": \"in\",\n\"idle\": \"1 week\"}},\n\"name\": \"q\",\n\"sinks\": {\"s\": {\"from\": \"in\", \"topic\": \"o\"}}}";
    let problems =
        Plan::new(Draft::read(text, Syntax::Json, &BTreeMap::new()), &mut Natives).unwrap_err();
    assert_eq!(
        problems.as_slice().iter().map(|problem| problem.line).collect::<Vec<_>>(),
        [3, 4],
        "{problems}"
    );
}

#[test]
fn what_would_give_wrong_results_is_refused() {
    let window = "aggregate = 't/collect'\nwindow = 'second'";
    let after = |first: &str, second: &str| {
        format!("[steps.first]\nfrom = 'in'\n{first}\n[steps.out]\nfrom = 'first'\n{second}")
    };
    let only = |step: &str| format!("[steps.out]\nfrom = 'in'\n{step}");
    let by_key = format!("{window}\nclock = 'key'");
    let (stream, table) = ("grace = '1s'", "grace = '1s'\ntable = true");
    for (source, steps, refusal) in [
        ("", only(window), "needs \"grace\""),
        ("", only("join = 't/pair'\nwith = 'in'\nwithin = '1s'"), "needs \"grace\""),
        ("", only("process = 't/remind'\nordered = true"), "needs \"grace\""),
        (stream, only("join = 't/pair'\nwith = 'in'"), "needs \"within\""),
        (stream, after(&by_key, window), "behind the watermark"),
        (stream, after(&by_key, &format!("{by_key}\nglobal = true")), "behind the watermark"),
        (
            stream,
            after(&by_key, "join = 't/pair'\nwith = 'in'\nwithin = '1s'"),
            "behind the watermark",
        ),
        (stream, after(&by_key, "process = 't/remind'\nordered = true"), "behind the watermark"),
        (
            stream,
            after(&format!("{window}\nemit = 'updates'"), window),
            "only maps, filters and sinks",
        ),
        (
            stream,
            only("aggregate = 't/collect'\nwindow = { session = '1s' }\nemit = 'updates'"),
            "window_key = true",
        ),
        (stream, only("aggregate = 't/first_only'\nwindow = { session = '1s' }"), "can merge"),
        (stream, only("aggregate = 't/first_only'\nwindow = { sliding = '1s' }"), "can merge"),
        (
            stream,
            only("aggregate = 't/first_only'\nwindow = { hopping = '1001s', every = '1s' }"),
            "limit of 1000 ",
        ),
        (
            stream,
            only("aggregate = 't/collect'\nwindow = { hopping = '100001s', every = '1s' }"),
            "limit of 100000",
        ),
        (
            stream,
            only("aggregate = 't/collect'\nwindow = { hopping = '1s', every = '2s' }"),
            "between windows",
        ),
        (stream, only("aggregate = 't/collect'\nwindow = 'minute'"), "no window \"minute\""),
        (stream, only("map = 't/positive'"), "of the kind filter"),
        (
            stream,
            after("table = true", "join = 't/pair'\nwith = 'in'"),
            "put the stream in \"from\"",
        ),
        (
            stream,
            after("table = true", "filter = 't/positive'").replace(
                "from = 'first'\nfilter = 't/positive'",
                "from = 'in'\nwith = 'first'\njoin = 't/pair'",
            ),
            "a lookup needs kind",
        ),
        (table, only("map = 't/rekey'"), "only through an aggregate"),
        (table, only("table = true\nkey = 'x'"), "only through an aggregate"),
        (table, only("join = 't/pair'\nwith = 'in'\nwith_key = 'x'"), "only through an aggregate"),
        (table, only("aggregate = 't/first_only'\nkey = 'x'"), "cannot retract"),
        (table, only(window), "a window needs a stream"),
        (
            stream,
            "[steps.a]\nfrom = 'out'\nmap = 't/route'\n[steps.out]\nfrom = 'a'\nmap = 't/route'"
                .into(),
            "circle",
        ),
        (
            stream,
            after("map = 't/route'", "map = 't/route'").replace("'first'", "'first.od'"),
            "did you mean \"odd\"",
        ),
    ] {
        let problems = plan(&pipeline(source, &steps))
            .err()
            .unwrap_or_else(|| panic!("accepted: {steps}"))
            .to_string();
        assert!(problems.contains(refusal), "{steps}\ngave: {problems}");
    }
    assert!(plan(&pipeline(stream, &after(&by_key, &by_key))).is_ok());
}

/// Each stage as `NAME TASKS`, with `*` if it places keys as the producers of 6 partitions do.
fn stages(source: &str, steps: &str) -> Vec<String> {
    let (plan, producers) = (plan(&pipeline(source, steps)).unwrap(), CRC32_OF_SIX);
    let stages = plan.stages.iter().zip(plan.placements(|_| producers));
    let describe = |(stage, Placement { tasks, hashing }): (&Stage, _)| {
        format!("{} {tasks}{}", stage.name, if hashing == producers { "*" } else { "" })
    };
    stages.map(describe).collect()
}

#[test]
fn keys_stay_where_their_producers_put_them_unless_they_are_changed() {
    let of = |step: &str| format!("[steps.out]\nfrom = 'in'\naggregate = 't/collect'\n{step}");
    assert_eq!(stages("", "[steps.out]\nfrom = 'in'\nmap = 't/same'"), ["in 6*"]);
    assert_eq!(stages("", &of("")), ["in 6*", "in.keyed 6*"]);
    assert_eq!(stages("key = 'id'", &of("")), ["in 6*", "out 6"]);
    assert_eq!(stages("", &of("key = 'id'")), ["in 6*", "out 6"]);
    assert_eq!(stages("", &of("global = true")), ["in 6*", "out 1"]);
    let join = "[sources.other]\ntopic = 'other'\ngrace = '0s'\n\
                [steps.out]\nfrom = 'in'\nwith = 'other'\njoin = 't/pair'\nwithin = '1s'";
    assert_eq!(stages("grace = '0s'", join), ["in 6*", "other 6*", "out 6*"]);
}

#[test]
fn steps_with_one_key_share_a_repartition() {
    let steps = |other_key: &str| {
        format!(
            "[steps.first]\nfrom = 'in'\nkey = 'id'\naggregate = 't/collect'\n\
             [steps.out]\nfrom = 'in'\nkey = '{other_key}'\naggregate = 't/collect'\n\
             [sinks.firsts]\nfrom = 'first'\ntopic = 'firsts'"
        )
    };
    assert_eq!(stages("", &steps("id")), ["in 6*", "first 6"]);
    assert_eq!(stages("", &steps("other")), ["in 6*", "first 6", "out 6"]);
}

#[test]
fn variables_keep_their_type_and_can_be_overridden() {
    let text = "name = 'p-${env}'\ntasks = '${tasks}'\n[vars]\nenv = '1'\ntasks = 2\n[sources.in]\ntopic = '${env}'\nkey = '$${x}'\n\
                [sinks.s]\nfrom = 'in'\ntopic = '${unset}'";
    let read = |vars: &[(&str, &str)]| {
        Draft::read(
            text,
            Syntax::Toml,
            &vars.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        )
    };
    assert!(
        read(&[]).problems.to_string().starts_with("line 11: the variable \"unset\" is not set")
    );
    assert!(
        read(&[("unset", "o"), ("task", "1")])
            .problems
            .to_string()
            .contains("did you mean \"tasks\"?")
    );
    let Draft { pipeline, problems } = read(&[("unset", "o"), ("env", "007"), ("tasks", "5")]);
    assert!(problems.is_empty(), "{problems}");
    assert_eq!((pipeline.name.as_str(), pipeline.tasks), ("p-007", Some(5)));
    assert_eq!(pipeline.sources[0].key.as_ref().unwrap().to_string(), "\"${x}\"");
}

#[test]
fn files_past_a_limit_are_refused() {
    let problems =
        |text: String, syntax| Draft::read(&text, syntax, &BTreeMap::new()).problems.to_string();
    assert!(problems("#".repeat((1 << 20) + 1), Syntax::Toml).contains("limit of 1 MiB"));
    let nested = |levels: usize| format!("{}{}", "[".repeat(levels), "]".repeat(levels));
    assert!(!problems(format!("x = {}", nested(31)), Syntax::Toml).contains("nest"));
    assert!(problems(format!("x = {}", nested(32)), Syntax::Toml).contains("limit of 32"));
    assert!(problems(nested(200_000), Syntax::Json).contains("limit of 32"));
    assert!(
        problems(format!("name = '{}'", "n".repeat(101)), Syntax::Toml).contains("limit of 100")
    );
    assert!(
        problems((0..501).map(|step| format!("[steps.s{step}]\n")).collect(), Syntax::Toml)
            .contains("limit of 500")
    );
}
