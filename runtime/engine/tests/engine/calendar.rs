//! Calendar windows across changes of the clock.

use brooklet_plan::definition::Window;
use brooklet_record::calendar::{Period, ZoneName};
use brooklet_record::fields::TimeReader;
use brooklet_record::time::{Span, Time};

use crate::harness::{Run, pipeline, plan, record};

fn at(text: &str) -> Time {
    TimeReader::default().read(text.as_bytes()).unwrap()
}

fn file(window: &str) -> String {
    pipeline(
        "grace = '0s'",
        &format!("[steps.out]\nfrom = 'in'\nselect = 'count(*) AS n'\nwindow = {{ {window} }}"),
    )
}

#[test]
fn a_window_has_the_bounds_that_its_zones_clocks_give_it() {
    for (period, zone, start, end) in [
        ("day", "Europe/Berlin", "2024-03-31 00:00+01:00", "2024-04-01 00:00+02:00"),
        ("day", "Europe/Berlin", "2024-10-27 00:00+02:00", "2024-10-28 00:00+01:00"),
        ("day", "America/Sao_Paulo", "2018-11-04 01:00-02:00", "2018-11-05 00:00-02:00"),
        ("day", "America/Havana", "2023-11-05 00:00-04:00", "2023-11-06 00:00-05:00"),
        ("day", "Pacific/Apia", "2011-12-29 00:00-10:00", "2011-12-31 00:00+14:00"),
        ("week", "-03:30", "2024-12-30 00:00-03:30", "2025-01-06 00:00-03:30"),
        ("month", "asia/kolkata", "2024-02-01 00:00+05:30", "2024-03-01 00:00+05:30"),
        ("quarter", "America/New_York", "2013-10-01 00:00-04:00", "2014-01-01 00:00-05:00"),
        ("year", "UTC", "2024-01-01", "2025-01-01"),
    ] {
        let (start, end) = (at(start).0, at(end).0);
        let mut run = Run::new(&file(&format!("calendar = '{period}', time_zone = '{zone}'")));
        run.feed(0, [start - 1, start].map(|time| record("k", time, 1))).restart();
        assert_eq!(run.feed(0, [record("k", end - 1, 1)]).take().len(), 1);
        assert_eq!(
            run.feed(0, [record("k", end, 1)]).take(),
            [format!("k {start}..{end} {{\"n\":2}}")],
            "{zone}"
        );
    }
}

/// These zones have changed their clocks at midnight, or just after it.
#[test]
fn days_neither_overlap_nor_leave_a_gap() {
    for zone in [
        "America/St_Johns",
        "America/Toronto",
        "Asia/Tehran",
        "Pacific/Apia",
        "Australia/Lord_Howe",
    ] {
        let (zone, mut start) = (ZoneName::parse(zone).unwrap(), at("1900-01-01"));
        let day = |time| Period::Day.around(time, zone).unwrap();
        start = day(start).start;
        while start < at("2030-01-01") {
            let own = day(start);
            assert_eq!(own.start, start);
            for time in [
                start + Span::seconds(600),
                own.end - Span::seconds(600),
                own.end - Span::MILLISECOND,
            ] {
                assert_eq!(day(time), own);
            }
            start = own.end;
        }
    }
}

#[test]
fn a_setting_that_the_window_would_ignore_is_refused() {
    for (window, words) in [
        ("tumbling = '1d', time_zone = 'Europe/Berlin'", "is for a calendar window"),
        ("calendar = 'day', offset = '1h'", "is for tumbling and hopping"),
        ("calendar = 'days'", "did you mean \"day\"?"),
        ("calendar = 'day', time_zone = 'CEST'", "not a time zone"),
    ] {
        assert!(plan(&file(window)).unwrap_err().to_string().contains(words), "{window}");
    }
}

#[test]
fn the_next_window_to_close_ends_past_the_watermark() {
    let next = |window: &str| {
        [0, 9, 10].map(|it| Window::from_json(window).unwrap().next_end(Time(it)).unwrap().0)
    };
    assert_eq!(next(r#"{"tumbling": "10ms"}"#), [10, 10, 20]);
    assert_eq!(next(r#"{"hopping": "10ms", "every": "3ms"}"#), [1, 10, 13]);
    assert_eq!(next(r#"{"tumbling": "10ms", "offset": "-1ms"}"#), [9, 19, 19]);
}
