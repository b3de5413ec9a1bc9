use std::path::Path;

use brooklet_files::{Options, open};
use serde_json::{Value, json};

use crate::{Outcome, csv, read_from};

fn read(name: &str, options: Options) -> Option<Outcome> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data").join(name);
    if !path.exists() {
        // Past the test harness, which would hide it.
        let notice = format!("skipped: {} is absent\n", path.display());
        std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
        return None;
    }
    Some(read_from(open(&path).unwrap(), options))
}

fn rows(name: &str, options: Options) -> Option<Vec<Value>> {
    let outcome = read(name, options)?;
    assert_eq!((outcome.error, outcome.bad), (None, vec![]));
    Some(outcome.values.iter().map(|value| serde_json::from_str(value).unwrap()).collect())
}

#[test]
fn airport_weather_needs_no_flag() {
    let Some(rows) = rows("nyc_airport_weather_2013.csv", csv()) else { return };
    assert_eq!(rows.len(), 26_115);
    let numbers = |name: &str| rows.iter().filter(|row| row[name].is_number()).count();
    assert_eq!((numbers("temp"), numbers("pressure")), (26_115 - 1, 26_115 - 2729));
}

#[test]
fn machine_temperature_needs_no_flag() {
    let Some(rows) = rows("nab_machine_temperature.csv", csv()) else { return };
    assert_eq!(rows.len(), 22_695);
    assert!(rows.iter().all(|row| row["timestamp"].is_string() && row["value"].is_number()));
}

#[test]
fn three_header_lines_need_flags() {
    let name = "dwd_10315_hourly.csv";
    let Some(outcome) = read(name, csv()) else { return };
    let error = outcome.error.unwrap();
    assert!(
        error.contains("--header-row 1 --skip-rows 2") && error.contains("--header-row 3"),
        "{error}"
    );

    let german = rows(name, Options { header_row: Some(3), ..csv() }).unwrap();
    let english = rows(name, Options { header_row: Some(1), skip_rows: 2, ..csv() }).unwrap();
    assert_eq!((german.len(), english.len()), (25, 25));
    assert_eq!(
        (&german[0]["Datum"], &german[0]["Temperatur (2m)"]),
        (&json!("12.04.23"), &json!(9.2))
    );
    for (german, english) in german.iter().zip(&english) {
        assert!(german.as_object().unwrap().values().eq(english.as_object().unwrap().values()));
    }
}
