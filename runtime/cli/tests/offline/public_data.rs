//! Stock modules over public files as they are, against direct calculations.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;

use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::binary::{Folder, Ran, example, repository};

const DAY: i64 = 86_400_000;

/// The file's path and text.
fn public(name: &str) -> Option<(String, String)> {
    let path = repository().join("../shared/data").join(name);
    if !path.exists() {
        // Past the test harness, which would hide it.
        let notice = format!("skipped: {} is absent\n", path.display());
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
        return None;
    }
    Some((path.display().to_string(), fs::read_to_string(path).unwrap()))
}

fn millis(format: &str, text: &str) -> i64 {
    let time = DateTime::strptime(format, text).unwrap();
    Offset::UTC.to_timestamp(time).unwrap().as_millisecond()
}

/// A pipeline of `toolkit/stats` with these settings on its source and its step.
fn stats(source: &str, step: &str) -> Folder {
    let pipeline = format!(
        "name = 'stats'\n[sources.rows]\ntopic = 'rows'\n{source}\n\
         [steps.stats]\nfrom = 'rows'\naggregate = 'toolkit/stats'\n{step}\n\
         [sinks.out]\nfrom = 'stats'\ntopic = 'out'\n"
    );
    Folder::with(&[("pipeline.toml", &pipeline)])
}

#[track_caller]
fn assert_stats(ran: &Ran, size: i64, readings: &[(&str, i64, f64)]) {
    let mut windows: BTreeMap<(&str, i64), Vec<f64>> = BTreeMap::new();
    for (key, time, value) in readings {
        windows.entry((key, time - time % size)).or_default().push(*value);
    }
    let mut results = ran.values();
    results.sort_by_key(|result| (result["key"].to_string(), result["windowStart"].as_i64()));
    assert_eq!(results.len(), windows.len());
    for (result, ((key, start), values)) in results.iter().zip(windows) {
        let (count, sum) = (values.len() as f64, values.iter().sum::<f64>());
        assert_eq!(result["key"], key);
        for (name, expected) in [
            ("windowStart", start as f64),
            ("windowEnd", (start + size) as f64),
            ("count", count),
            ("sum", sum),
            ("min", values.iter().copied().fold(f64::MAX, f64::min)),
            ("max", values.iter().copied().fold(f64::MIN, f64::max)),
            ("avg", sum / count),
        ] {
            let off = (result[name].as_f64().unwrap() - expected).abs();
            assert!(off < 1e-9, "{name} should be {expected} in {result}");
        }
    }
}

#[test]
fn the_pollution_example_raises_its_alerts() {
    let Some((path, _)) = public("pollution_readings.csv") else { return };
    let ran = Folder::with(&[]).run(&["run", &example("pollution"), "--input", &path]).exits(0);
    let alerts: Vec<_> = (ran.values().iter())
        .map(|alert| ["windowEnd", "mean", "count"].map(|name| alert[name].as_f64().unwrap()))
        .collect();
    let expected =
        [[1464749170000., 76., 5.], [1464749180000., 84., 5.], [1464749190000., 80., 2.]];
    assert_eq!(alerts, expected);
    ran.ends_with("12 read, 3 written, 0 late, 0 failed");
}

#[test]
fn airports_sorted_by_name_need_a_clock_each() {
    let Some((path, text)) = public("nyc_airport_weather_2013.csv") else { return };
    let readings: Vec<_> = (text.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>()))
        .filter_map(|row| Some((row[0], millis("%FT%TZ", row[14]), row[5].parse().ok()?)))
        .collect();
    assert_eq!(readings.len(), 26_114);
    let source = "time = 'time_hour'\nkey = 'origin'\ngrace = '0s'";
    let daily = "params = { field = 'temp' }\nwindow = { tumbling = '1d' }";

    let by_key = stats(source, &format!("{daily}\nclock = 'key'"));
    let ran = by_key.run(&["run", "--input", &path, "--strict"]).exits(0);
    assert_stats(&ran.says("26115 read").says(" 0 late, 0 failed"), DAY, &readings);

    let one_clock = stats(source, daily);
    let ran = one_clock.run(&["run", "--input", &path]).exits(1).says("most rows were late");
    ran.says("--sort").says("clock = \"key\"").says("grace");
    assert_stats(&one_clock.run(&["run", "--input", &path, "--sort"]).exits(0), DAY, &readings);
}

#[test]
fn a_machine_whose_clock_steps_back_needs_grace() {
    const TEN_MINUTES: i64 = 600_000;
    let Some((path, text)) = public("nab_machine_temperature.csv") else { return };
    let mut readings: Vec<_> = (text.lines().skip(1).map(|line| line.split_once(',').unwrap()))
        .map(|(time, value)| ("all", millis("%F %T", time), value.parse().unwrap()))
        .collect();
    let step = "global = true\nparams = { field = 'value' }\nwindow = { tumbling = '10m' }";
    let run = |grace: &str| {
        let source = format!("time = 'timestamp'\ngrace = '{grace}'");
        stats(&source, step).run(&["run", "--input", &path]).exits(0).says("22695 read")
    };
    assert_stats(&run("1h").says(" 0 late, 0 failed"), TEN_MINUTES, &readings);

    let mut clock = i64::MIN;
    readings.retain(|(_, time, _)| {
        clock = clock.max(*time);
        clock < time - time % TEN_MINUTES + TEN_MINUTES
    });
    assert_stats(
        &run("0s").says(" 10 late, 0 failed").says("late by up to"),
        TEN_MINUTES,
        &readings,
    );
}

#[test]
fn a_weather_service_file_with_three_header_lines_gives_a_daily_mean() {
    let Some((path, text)) = public("dwd_10315_hourly.csv") else { return };
    let readings: Vec<_> = (text.lines().skip(3).map(|line| line.split(';').collect::<Vec<_>>()))
        .map(|row| {
            let time = millis("%d.%m.%y %H:%M", &row[..2].join(" "));
            ("all", time, row[9].replace(',', ".").parse().unwrap())
        })
        .collect();
    assert_eq!(readings.len(), 25);
    for (time, temperature, flags) in [
        ("['Datum', 'Uhrzeit (UTC)']", "Temperatur (2m)", ["--header-row", "3"]),
        (
            "['surface observations', 'Parameter description']",
            "dry_bulb_temperature_at_2_meter_above_ground",
            ["--skip-rows", "2"],
        ),
    ] {
        let source = format!("time = {time}\ntime_format = '%d.%m.%y %H:%M'\ngrace = '0s'");
        let step = format!("global = true\nparams.field = '{temperature}'\nwindow.tumbling = '1d'");
        let args = ["run", "--input", &path, "--sort", "--strict", flags[0], flags[1]];
        assert_stats(&stats(&source, &step).run(&args).exits(0), DAY, &readings);
    }
}

/// The file has each row's date in New York, and its time in UTC.
#[test]
fn days_weeks_and_months_are_those_of_new_york() {
    let Some((path, text)) = public("nyc_airport_weather_2013.csv") else { return };
    for period in ["day", "week", "month"] {
        let mut expected = BTreeMap::<(&str, String), Vec<f64>>::new();
        for row in text.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>()) {
            let day = jiff::civil::date(
                row[1].parse().unwrap(),
                row[2].parse().unwrap(),
                row[3].parse().unwrap(),
            );
            let first = match period {
                "day" => day,
                "week" => day - jiff::Span::new().days(day.weekday().to_monday_zero_offset()),
                _ => day.first_of_month(),
            };
            expected
                .entry((row[0], format!("{first}T00:00:00")))
                .or_default()
                .extend(row[5].parse::<f64>());
        }
        let pipeline = format!(
            r#"name = "weather"
            sources.rows = {{ topic = "rows", time = "time_hour", key = "origin", grace = "0s" }}
            sinks.out = {{ from = "stats", topic = "out" }}
            [steps.stats]
            from = "rows"
            clock = "key"
            window = {{ calendar = "{period}", time_zone = "America/New_York" }}
            select = """origin, timezone('America/New_York', window_start) AS start,
                count(temp) AS count, sum(temp) AS sum, max(temp) AS max""""#
        );
        let ran =
            Folder::with(&[("pipeline.toml", &pipeline)]).run(&["run", "--input", &path]).exits(0);
        let results = ran.values();
        assert_eq!(results.len(), expected.len());
        for result in &results {
            let temperatures = &expected
                [&(result["origin"].as_str().unwrap(), result["start"].as_str().unwrap().into())];
            assert_eq!(result["count"], temperatures.len());
            assert_eq!(result["max"].as_f64(), temperatures.iter().copied().reduce(f64::max));
            assert!(
                (result["sum"].as_f64().unwrap() - temperatures.iter().sum::<f64>()).abs() < 1e-6
            );
        }
    }
}
