//! Numbers and times as people read them.

use jiff::Timestamp;

/// With commas between thousands.
pub(super) fn count(number: u64) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

pub(super) fn rate(per_second: f64) -> String {
    if (0.05..9.95).contains(&per_second) {
        format!("{per_second:.1}")
    } else {
        count(per_second.round() as u64)
    }
}

/// With the noun, which takes an "s" unless there is one.
pub(super) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// To about three digits, where there is little room.
pub(super) fn compact(number: f64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (size, unit) = units.into_iter().find(|it| number >= it.0 * 0.9995).unwrap_or((1.0, ""));
    let scaled = number / size;
    let has_decimal = scaled < if unit.is_empty() { 10.0 } else { 100.0 };
    let digits = format!("{scaled:.*}", usize::from(has_decimal));
    format!("{}{unit}", digits.strip_suffix(".0").unwrap_or(&digits))
}

/// In its two largest units, written as in a pipeline file.
pub(super) fn duration(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    let (large, small) = match whole {
        0..60 => return format!("{}s", compact(seconds)),
        60..3600 => ((60, "m"), (1, "s")),
        3600..86_400 => ((3600, "h"), (60, "m")),
        _ => ((86_400, "d"), (3600, "h")),
    };
    match (count(whole / large.0), whole % large.0 / small.0) {
        (most, 0) => format!("{most}{}", large.1),
        (most, rest) => format!("{most}{} {rest}{}", large.1, small.1),
    }
}

pub(super) fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

/// In UTC, to the second.
pub(super) fn moment(millis: i64) -> String {
    instant(millis / 1000 * 1000)
}

/// The time of day in UTC, to the second.
pub(super) fn clock(millis: i64) -> String {
    moment(millis).rsplit(' ').next().unwrap_or_default().into()
}

/// In UTC, with milliseconds only if there are any.
pub(super) fn instant(millis: i64) -> String {
    let Ok(instant) = Timestamp::from_millisecond(millis) else { return format!("{millis} ms") };
    let format = if millis % 1000 == 0 { "%Y-%m-%d %H:%M:%S" } else { "%Y-%m-%d %H:%M:%S%.3f" };
    instant.strftime(format).to_string()
}

/// The end's date is left out if it is the start's.
pub(super) fn period(start: i64, end: i64) -> String {
    let (start, end) = (instant(start), instant(end));
    match end.split_once(' ') {
        Some((date, time)) if start.starts_with(date) => format!("{start} – {time}"),
        _ => format!("{start} – {end}"),
    }
}

/// A measurement, without the noise at the end of a float.
pub(super) fn decimal(number: f64) -> String {
    match number.abs() {
        0.0 => "0".into(),
        0.01..1e15 => format!("{number:.4}").trim_end_matches('0').trim_end_matches('.').into(),
        _ => format!("{number:.3e}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_short_and_keep_their_size() {
        assert_eq!([0, 999, 1000, 1_234_567].map(count), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!([0.0, 0.26, 9.96, 12_345.6].map(rate), ["0", "0.3", "10", "12,346"]);
        assert_eq!([100.0, 0.1 + 0.2, -2e-7].map(decimal), ["100", "0.3", "-2.000e-7"]);
        let sizes = [0.0, 0.26, 9.96, 999.6, 12_345.0, 640_000.0, 2e6];
        assert_eq!(sizes.map(compact), ["0", "0.3", "10", "1k", "12.3k", "640k", "2M"]);
        let seconds = [0.0, 2.54, 59.7, 61.0, 3660.0, 1e9];
        assert_eq!(seconds.map(duration), ["0s", "2.5s", "1m", "1m 1s", "1h 1m", "11,574d 1h"]);
        assert_eq!(period(0, 1500), "1970-01-01 00:00:00 – 00:00:01.500");
        assert_eq!(period(-1000, 0), "1969-12-31 23:59:59 – 1970-01-01 00:00:00");
    }
}
