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
        assert_eq!(period(0, 1500), "1970-01-01 00:00:00 – 00:00:01.500");
        assert_eq!(period(-1000, 0), "1969-12-31 23:59:59 – 1970-01-01 00:00:00");
    }
}
