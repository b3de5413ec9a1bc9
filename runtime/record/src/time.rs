//! Instants and durations, both in milliseconds.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The years 1990 to 2286. As milliseconds they would be in early 1970.
pub const EPOCH_SECONDS: std::ops::Range<i128> = 631_152_000..10_000_000_000;

/// Milliseconds since 1970 UTC. Arithmetic saturates, so the two infinities stay extreme.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(pub i64);

impl Time {
    /// Before every record: a clock that has seen nothing, or a record with no timestamp.
    pub const NONE: Time = Time(i64::MIN);
    /// After every record: the watermark at the end of a file.
    pub const END: Time = Time(i64::MAX);
    const YEAR_1: Time = Time(-62_135_596_800_000);
    const YEAR_10000: Time = Time(253_402_300_800_000);

    /// Whether this lies in the years 1 to 9999, as a record's time must.
    #[inline]
    pub fn is_valid(self) -> bool {
        (Self::YEAR_1..Self::YEAR_10000).contains(&self)
    }

    /// The milliseconds, unless this is one of the infinities.
    #[inline]
    pub fn finite(self) -> Option<i64> {
        (self != Self::NONE && self != Self::END).then_some(self.0)
    }

    /// The latest multiple of `step` that is not after this.
    #[inline]
    pub fn floor(self, step: Span) -> Time {
        Time(self.0.saturating_sub(self.0.rem_euclid(step.0)))
    }
}

impl Default for Time {
    fn default() -> Self {
        Self::NONE
    }
}

impl Add<Span> for Time {
    type Output = Time;

    #[inline]
    fn add(self, span: Span) -> Time {
        self.finite().map_or(self, |millis| Time(millis.saturating_add(span.0)))
    }
}

impl Sub<Span> for Time {
    type Output = Time;

    #[inline]
    fn sub(self, span: Span) -> Time {
        self.finite().map_or(self, |millis| Time(millis.saturating_sub(span.0)))
    }
}

impl Sub for Time {
    type Output = Span;

    #[inline]
    fn sub(self, earlier: Time) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match jiff::Timestamp::from_millisecond(self.0) {
            Ok(instant) => instant.fmt(f),
            Err(_) => write!(f, "{} ms since 1970", self.0),
        }
    }
}

/// A duration in milliseconds, written as `250ms`, `2s` or `1h30m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub i64);

const UNITS: [(&str, i64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];

impl Span {
    pub const ZERO: Span = Span(0);
    pub const MILLISECOND: Span = Span(1);
    /// A century. Any valid time plus a few of these is far from overflowing.
    pub const LONGEST: Span = Span(36_525 * 86_400_000);

    pub const fn seconds(seconds: i64) -> Span {
        Span(seconds * 1000)
    }

    pub fn to_duration(self) -> std::time::Duration {
        std::time::Duration::from_millis(self.0.max(0).unsigned_abs())
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Span, String> {
        let quoted = || crate::text::quote(text.as_bytes());
        let malformed = || {
            format!(
                "{} is not a duration; write a whole number and one of ms, s, m, h or d, \
                 such as \"30s\" or \"1h30m\"",
                quoted()
            )
        };
        let mut rest = text.trim();
        let mut total: i64 = 0;
        loop {
            let digits = rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len());
            let (number, tail) = rest.split_at(digits);
            let tail = tail.trim_start();
            let letters = tail.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(tail.len());
            let unit = UNITS.iter().find(|(name, _)| *name == &tail[..letters]);
            let (_, unit) = unit.filter(|_| digits > 0).ok_or_else(malformed)?;
            total = total.saturating_add(number.parse().unwrap_or(i64::MAX).saturating_mul(*unit));
            rest = tail[letters..].trim_start();
            if rest.is_empty() {
                break;
            }
        }
        if total > Span::LONGEST.0 {
            return Err(format!("{} is past the limit of 100 years; shorten it", quoted()));
        }
        Ok(Span(total))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 <= 0 {
            return write!(f, "{}s", self.0 / 1000);
        }
        let mut rest = self.0;
        for (name, unit) in UNITS {
            if rest >= unit {
                write!(f, "{}{name}", rest / unit)?;
                rest %= unit;
            }
        }
        Ok(())
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Span, String> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> String {
        span.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_back_as_they_print() {
        for (text, millis) in
            [("0s", 0), ("250ms", 250), ("1h30m", 5_400_000), ("1d1ms", 86_400_001)]
        {
            assert_eq!(text.parse(), Ok(Span(millis)));
            assert_eq!(Span(millis).to_string(), text);
        }
    }

    #[test]
    fn malformed_and_enormous_durations_are_refused() {
        for text in ["", "5", "s", "-1s", "1.5s", "1w", "1s2", "1é"] {
            assert!(text.parse::<Span>().unwrap_err().contains("not a duration"), "{text}");
        }
        assert!("36525d".parse::<Span>().is_ok());
        for text in ["36525d1ms", "99999999999999999999999d"] {
            assert!(text.parse::<Span>().unwrap_err().contains("100 years"));
        }
    }

    #[test]
    fn floor_rounds_negative_times_down() {
        let starts = [-15_000, -1_000, 0].map(|t| Time(t).floor(Span::seconds(10)).0);
        assert_eq!(starts, [-20_000, -10_000, 0]);
    }
}
