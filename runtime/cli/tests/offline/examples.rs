//! The examples and the cookbook's recipes.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::binary::{Folder, example};

#[test]
fn every_example_passes_its_tests() {
    for name in ["sensors", "pollution", "mentions", "alibi", "shop"] {
        Folder::with(&[]).run(&["test", &example(name)]).exits(0).prints(" 0 failed");
    }
}

#[test]
fn every_recipe_passes_its_tests_and_runs_on_its_input() {
    let folders = fs::read_dir(example("cookbook")).unwrap().map(|entry| entry.unwrap().path());
    let recipes: Vec<_> = folders.filter(|path| path.join("pipeline.toml").exists()).collect();
    assert_eq!(recipes.len(), 9);
    for recipe in recipes.iter().map(|path| path.to_str().unwrap()) {
        Folder::with(&[]).run(&["test", recipe]).exits(0).prints(" 0 failed");
        let ran = Folder::with(&[]).run(&["run", recipe, "--strict"]).exits(0);
        assert!(!ran.values().is_empty(), "{recipe}");
    }
}

/// The last value of each key in a sink, less the deleted.
fn table(records: &[Value], sink: &str) -> BTreeMap<String, Value> {
    let rows = records.iter().filter(|record| record["sink"] == sink);
    let mut table: BTreeMap<String, Value> =
        rows.map(|row| (row["key"].as_str().unwrap().into(), row["value"].clone())).collect();
    table.retain(|_, value| !value.is_null());
    table
}

#[test]
fn the_alibi_results_equal_a_direct_calculation() {
    let entries = fs::read_to_string(example("alibi/input.records")).unwrap();
    let plum_leaves = r#"{"key":"Hall","time":66000,"text":"Hall:Plum"}"#;
    for (input, without_alibi) in
        [(entries.clone(), vec!["White"]), (entries + plum_leaves, vec!["Scarlet", "White"])]
    {
        let lines = crate::binary::json_lines(&input);
        let entries: Vec<(i64, (&str, &str))> = (lines.iter())
            .map(|line| {
                let text = line["text"].as_str().unwrap();
                (line["time"].as_i64().unwrap(), text.split_once(':').unwrap())
            })
            .collect();
        let folder = Folder::with(&[("entries.txt", &input)]);
        let args = ["--input-format", "records", "--output-format", "records", "--strict"];
        let alibi = example("alibi");
        let run = [&["run", &alibi, "--input", "entries.txt"], &args[..]].concat();
        let records = folder.run(&run).exits(0).values();

        let mut expected = Vec::new();
        for (time, (room, person)) in &entries {
            let others = entries.iter().filter(|(then, (there, other))| {
                there == room && other != person && (then - time).abs() <= 30_000
            });
            expected.extend(others.map(|(_, (_, other))| [*room, *person, *other]));
        }
        let mut pairs: Vec<_> = (records.iter().filter(|record| record["sink"] == "pairs"))
            .map(|pair| ["room", "person", "other"].map(|key| pair["value"][key].as_str().unwrap()))
            .collect();
        pairs.sort();
        expected.sort();
        assert_eq!((pairs.len(), pairs), (8, expected));

        let rooms: BTreeMap<_, _> = entries.iter().map(|(_, (room, who))| (who, room)).collect();
        let occupancy = table(&records, "occupancy");
        for (_, (room, _)) in &entries {
            let count = rooms.values().filter(|there| **there == room).count();
            assert_eq!(occupancy[*room]["count"], count, "{room}");
        }
        assert_eq!(table(&records, "no-alibi").keys().collect::<Vec<_>>(), without_alibi);
    }
}
