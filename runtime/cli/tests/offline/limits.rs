//! `--limit`, and each limit that needs no broker at its boundary.

mod compiling;

use brooklet_record::limits::SETTINGS;
use brooklet_record::text::size;
use brooklet_sandbox::stock::HOSTILE;

use crate::binary::{Folder, Ran, repository};

fn hostile_folder() -> Folder {
    let folder = Folder::with(&[]);
    folder.write("hostile.wasm", HOSTILE);
    folder
}

/// Runs with a cache of the folder's own.
fn brooklet(folder: &Folder, args: &[&str]) -> Ran {
    folder.command(args).env("XDG_CACHE_HOME", folder.path("cache")).output().unwrap().into()
}

/// One source, step and sink. The arguments are more lines for the top, the source and the step.
fn pipeline(top: &str, source: &str, step: &str) -> String {
    format!(
        "name = 'p'\nmodules.hostile = 'hostile.wasm'\n{top}\n[sources.in]\ntopic = 'in'\n{source}\n\
         [steps.step]\nfrom = 'in'\n{step}\n[sinks.out]\nfrom = 'step'\ntopic = 'out'\n"
    )
}

/// A pipeline and its input, which need exactly `enough` of a limit.
struct Boundary {
    limit: &'static str,
    enough: String,
    too_little: String,
    pipeline: String,
    input: String,
}

fn case(
    limit: &'static str,
    values: [impl ToString; 2],
    pipeline: String,
    input: &str,
) -> Boundary {
    let [enough, too_little] = values.map(|value| value.to_string());
    Boundary { limit, enough, too_little, pipeline, input: input.into() }
}

fn boundaries() -> Vec<Boundary> {
    const MAP: &str = "map = 'hostile/map'";
    const AGGREGATE: &str = "aggregate = 'hostile/aggregate'\nglobal = true";
    const PROCESS: &str = "process = 'hostile/process'\nglobal = true";
    const HOPPING: &str = "window = { hopping = '10s', every = '1s' }";
    let count = |count: usize| [count, count - 1];
    let bytes = |bytes: usize| [size(bytes), size(bytes - 1)];
    let top = |lines| pipeline(lines, "", MAP);
    let source = |lines| pipeline("", lines, MAP);
    let step = |lines: &str| pipeline("", "", lines);
    let hopping = |function| pipeline("", "grace = '0s'", &format!("{function}\n{HOPPING}"));
    let lookup = pipeline(
        "[sources.rows]\ntopic = 'rows'\nkey = 'k'\ntable = true\nbroadcast = true",
        "key = 'k'",
        "with = 'rows'\njoin = 'toolkit/pair'\nkind = 'inner'",
    );
    let count_all = "aggregate = 'toolkit/count'\nglobal = true";
    let second_step =
        "[steps.more]\nfrom = 'in'\nmap = 'hostile/map'\n[sinks.out2]\nfrom = 'more'\ntopic = 'b'";
    vec![
        case("module-size", bytes(HOSTILE.len()), top(""), ""),
        case("function-memory", bytes(8 << 20), top("limits.memory = '8MiB'"), ""),
        case("function-time", ["2s", "1s999ms"], top("limits.time = '2s'"), ""),
        case("pipeline-size", bytes(2000), format!("{:#<2000}", top("")), ""),
        case("pipeline-nesting", count(5), step(&format!("{MAP}\nparams.list = [1]")), ""),
        case("steps", count(2), top(second_step), ""),
        case("name-length", count(30), top("").replace("'p'", &format!("'{:p<30}'", "")), ""),
        case("duration", ["1h", "59m59s999ms"], source("grace = '1h'"), ""),
        case("tasks", count(3), top("tasks = 3"), ""),
        case("hops", count(10), hopping(count_all), ""),
        case("hops-without-merge", count(10), hopping(AGGREGATE), ""),
        case("record-size", bytes(2000), top(""), &"x".repeat(2000)),
        case("record-size", bytes(2000), top(""), "map value 2000"),
        case("payload-nesting", count(3), source("key = 'k'"), r#"{"a":[[1]],"k":1}"#),
        case(
            "key-size",
            bytes(20),
            step(&PROCESS.replace("global = true", "key = 'k'")),
            r#"{"k":"12345678901234567890"}"#,
        ),
        case("state-size", bytes(100), step(AGGREGATE), "aggregate state 100"),
        case("state-size", bytes(100), step(PROCESS), "process state 100"),
        case("outputs", count(10), top(""), "map copies 10\nmap copies 10"),
        case("outputs-size", bytes(2000), top(""), "map value 2000\nmap value 2000"),
        case("timers", count(10), step(PROCESS), "process timers 10"),
        case("broadcast-size", bytes(2001), lookup, &format!(r#"{{"k":1,"p":"{:x<1986}"}}"#, "")),
    ]
}

#[test]
fn exactly_a_limit_is_accepted_and_one_more_is_refused_by_name() {
    let folder = hostile_folder();
    for Boundary { limit, enough, too_little, pipeline, input } in boundaries() {
        folder.write("pipeline.toml", &pipeline);
        folder.write("input.txt", input);
        let run = |value| {
            let setting = format!("{limit}={value}");
            let mut args = vec!["run", "--strict", "--limit", &setting, "--input", "in=input.txt"];
            args.extend(pipeline.contains("[sources.rows]").then_some("rows=input.txt"));
            println!("{setting}");
            brooklet(&folder, &args)
        };
        run(&enough).exits(0);
        run(&too_little)
            .exits(1)
            .says(&format!("of {too_little}"))
            .says(&format!("--limit {limit}"));
    }
}

#[test]
fn log_lines_past_their_limits_are_cut_or_dropped_and_counted() {
    let folder = hostile_folder();
    folder.write("pipeline.toml", pipeline("", "", "map = 'hostile/map'"));
    let log = |order: &str| {
        folder.write("input.txt", order);
        brooklet(&folder, &["run", "-i", "input.txt", "--limit", "log-lines=3,log-line-size=20"])
            .exits(0)
    };
    assert!(!log("map log 3").says("line 2").stderr.contains("dropped"));
    log("map log 4")
        .says("dropped 1 log lines past the limit of 3 a second")
        .says("--limit log-lines");
    log("map say 12345678901234567890").says("12345678901234567890 ");
    log("map say 123456789012345678901").says("12345678901234567… ");
}

#[test]
fn settings_come_from_the_variable_and_then_from_flags_and_wrong_ones_are_explained() {
    let folder =
        Folder::with(&[("pipeline.toml", &pipeline("tasks = 3", "grace = '1h'", "table = true"))]);
    let check = |variable: &str, flags: &[&str]| -> Ran {
        let mut command = folder.command(&[&["check"], flags].concat());
        command.env("BROOKLET_LIMIT", variable).output().unwrap().into()
    };
    check("tasks=2", &["--limit", "duration=1m"]).exits(1).says("limit of 2").says("limit of 1m");
    check("tasks=2, duration=1m", &["--limit", "tasks=3", "--limit", "duration=1h"]).exits(0);
    for (setting, problem) in [
        ("record-siz=1MiB", r#"there is no limit "record-siz"; did you mean "record-size"?"#),
        ("tasks", "write NAME=VALUE"),
        ("tasks=0", "tasks must be from 1 to 10000"),
        ("tasks=-1", r#""-1" is not a whole number"#),
        ("record-size=129MiB", "record-size must be from 1 KiB to 128 MiB"),
        ("record-size=99999999999999GiB", "is not a size"),
        ("compile-time=5", r#""5" is not a duration"#),
    ] {
        check("", &["--limit", setting]).exits(2).says(problem);
        check(setting, &[]).exits(2).says("BROOKLET_LIMIT").says(problem);
    }
}

#[test]
fn the_ends_of_every_range_work() {
    let folder = hostile_folder();
    folder.write("input.txt", "map pass");
    let run = |end: usize, spared: &[&str]| {
        let settings = SETTINGS.iter().filter(|limit| !spared.contains(&limit.name()));
        let settings: Vec<_> =
            settings.map(|limit| format!("{}={}", limit.name(), limit.range()[end])).collect();
        brooklet(&folder, &["run", "-i", "input.txt", "--limit", &settings.join(",")])
    };
    let link =
        |step: usize| format!("[steps.s{step}]\nfrom = 's{}'\nmap = 'hostile/map'\n", step + 1);
    let chain: String = (1..2000).map(link).collect();
    let nested = format!("{}{}", "[".repeat(60), "]".repeat(60));
    let first = format!("map = 'hostile/map'\nparams.list = {nested}\n{chain}");
    let longest = pipeline("limits.memory = '4GiB'", "", &first);
    folder.write(
        "pipeline.toml",
        longest.replace("steps.step", "steps.s2000").replace("'step'", "'s1'"),
    );
    run(1, &[]).exits(0).prints("map pass");

    // No module fits in the least of these.
    folder.write("pipeline.toml", pipeline("", "", "map = 'hostile/map'"));
    run(0, &["module-size", "compile-cache", "function-memory", "function-time"])
        .exits(0)
        .prints("map pass");
}

#[test]
fn the_manual_gives_each_limit_as_the_code_has_it() {
    let page = std::fs::read_to_string(repository().join("docs/limits.md")).unwrap();
    let cells = |row: &str| {
        row.split('|').skip(1).take(3).map(|cell| cell.trim().replace(',', "")).collect()
    };
    let rows: Vec<Vec<_>> =
        page.lines().filter(|line| line.starts_with("| `")).map(cells).collect();
    let settings = SETTINGS.iter().map(|limit| {
        vec![format!("`{}`", limit.name()), limit.default_value(), limit.range().join(" to ")]
    });
    assert_eq!(rows, settings.collect::<Vec<_>>());
}
