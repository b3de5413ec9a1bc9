//! The module and the pipeline file of each release, run by the present code.

use std::fs;

use serde_json::json;

use crate::binary::{Folder, json_lines, repository};

#[test]
fn a_released_module_and_pipeline_give_the_results_that_they_gave() {
    let folders = fs::read_dir(repository().join("fixtures")).unwrap();
    let folders = folders.map(|folder| folder.unwrap().path());
    let releases: Vec<_> = folders.filter(|folder| folder.join("cabs.wasm").exists()).collect();
    assert!(!releases.is_empty());
    for release in releases {
        let read = |file: &str| fs::read_to_string(release.join(file)).unwrap();
        let input = ["1-handled.jsonl", "2-in-flight.jsonl", "3-unread.jsonl"].map(read).concat();
        let folder = Folder::with(&[("rides.jsonl", &input)]);
        let pipeline = release.to_str().unwrap();
        let ran = folder.run(&["run", pipeline, "-i", "rides.jsonl", "--output-format", "records"]);
        let mut results = ran.exits(0).says("9000 cents is too much").values();

        // A1 rode at 1, 4, 11, 16, 17 and 19 seconds, and again at 27.
        let shifts = results.iter().filter(|line| line["sink"] == "shifts" && line["key"] == "A1");
        assert_eq!(shifts.map(|line| &line["value"]).collect::<Vec<_>>(), [&json!(6), &json!(1)]);

        // The order among sinks is not promised.
        let mut expected = json_lines(&read("expected.records"));
        for lines in [&mut results, &mut expected] {
            lines.sort_by_key(ToString::to_string);
        }
        assert_eq!(results, expected, "{pipeline}");
    }
}
