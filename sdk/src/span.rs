//! Durations as a pipeline file writes them.

use std::str::FromStr;

use serde::Deserialize;

const UNITS: [(&str, i64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];
const CENTURY_MILLIS: i64 = 36_525 * 86_400_000;

/// A duration parameter, written as `"250ms"`, `"30s"` or `"1h30m"`. At most 100 years.
///
/// ```
/// use brooklet_sdk::Span;
///
/// assert_eq!("1m30s".parse(), Ok(Span::from_millis(90_000)));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Span(i64);

impl Span {
    /// A duration for a default or a test.
    pub const fn from_millis(millis: i64) -> Span {
        Span(millis)
    }

    /// Its length, to add to a time.
    pub const fn millis(self) -> i64 {
        self.0
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Span, String> {
        let malformed = || {
            format!(
                "{text:?} is not a duration; write a whole number and one of ms, s, m, h or d, \
                 such as \"30s\" or \"1h30m\""
            )
        };
        let mut rest = text.trim();
        let mut total: i64 = 0;
        loop {
            let digits = take(&mut rest, char::is_ascii_digit);
            let unit = take(&mut rest, char::is_ascii_alphabetic);
            let unit = UNITS.iter().find(|(name, _)| *name == unit && !digits.is_empty());
            let (_, unit_millis) = unit.ok_or_else(malformed)?;
            let count = digits.parse().unwrap_or(i64::MAX);
            total = total.saturating_add(count.saturating_mul(*unit_millis));
            if total > CENTURY_MILLIS {
                return Err(format!("{text:?} is past the limit of 100 years; shorten it"));
            }
            if rest.is_empty() {
                return Ok(Span(total));
            }
        }
    }
}

/// Takes the leading characters of one class, and the spaces after them.
fn take<'a>(rest: &mut &'a str, is_wanted: fn(&char) -> bool) -> &'a str {
    let (taken, tail) = rest.split_at(rest.find(|c| !is_wanted(&c)).unwrap_or(rest.len()));
    *rest = tail.trim_start();
    taken
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Span, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_in_a_pipeline_file() {
        for (text, millis) in
            [("0s", 0), ("250ms", 250), ("1h 30m", 5_400_000), ("1d1ms", 86_400_001)]
        {
            assert_eq!(text.parse(), Ok(Span(millis)));
        }
        for text in ["", "5", "s", "-1s", "1.5s", "1w", "1s2", "1é"] {
            assert!(text.parse::<Span>().unwrap_err().contains("not a duration"), "{text}");
        }
        for text in ["36525d1ms", "99999999999999999999999d"] {
            assert!(text.parse::<Span>().unwrap_err().contains("100 years"));
        }
    }
}
