//! The ways to spell a time.

use jiff::civil::{self, DateTime};
use jiff::fmt::{strtime, temporal};
use jiff::tz::{Offset, TimeZone};

use crate::text::quote;
use crate::time::Time;

/// A source's `time_format`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum TimeFormat {
    /// Epoch milliseconds, RFC 3339 or `YYYY-MM-DD[ HH:MM[:SS]]`.
    #[default]
    Default,
    Seconds,
    Micros,
    Nanos,
    Pattern(String),
}

impl TimeFormat {
    pub fn parse(name: &str) -> Result<TimeFormat, String> {
        match name {
            "millis" => return Ok(TimeFormat::Default),
            "seconds" => return Ok(TimeFormat::Seconds),
            "micros" => return Ok(TimeFormat::Micros),
            "nanos" => return Ok(TimeFormat::Nanos),
            _ => {}
        }
        if !name.contains('%') {
            return Err(format!(
                "{} is not a time format; write \"seconds\", \"micros\", \"nanos\" or a strftime \
                 pattern such as \"%d.%m.%Y %H:%M\"",
                quote(name.as_bytes())
            ));
        }
        // A pattern that cannot read what it wrote would turn every record into a dead letter.
        let sample = civil::date(2001, 2, 3).at(4, 5, 6, 0).in_tz("Europe/London");
        let written = sample.and_then(|sample| strtime::format(name, &sample));
        let reader = TimeReader { format: TimeFormat::Pattern(name.into()), zone: None };
        match written.map_err(|error| error.to_string()).and_then(|text| reader.civil(&text)) {
            Ok(_) => Ok(reader.format),
            Err(error) => {
                Err(format!("the pattern {} cannot read a time: {error}", quote(name.as_bytes())))
            }
        }
    }
}

/// Turns a field's text into a time.
#[derive(Clone, Debug, Default)]
pub struct TimeReader {
    pub format: TimeFormat,
    /// For times that name no zone or offset. UTC if absent.
    pub zone: Option<TimeZone>,
}

impl TimeReader {
    /// Finds a zone by its IANA name, or reads a fixed offset such as `+01:00`.
    pub fn parse_zone(name: &str) -> Result<TimeZone, String> {
        temporal::DateTimeParser::new().parse_time_zone(name).map_err(|_| {
            format!(
                "{} is not a time zone; write a name such as \"Europe/Berlin\", or \"+01:00\"",
                quote(name.as_bytes())
            )
        })
    }

    /// The time that `text` spells, which may be far out of range; or why it spells none.
    #[inline(always)]
    pub fn read(&self, text: &[u8]) -> Result<Time, String> {
        match (&self.format, long_integer(text)) {
            (TimeFormat::Default, Some(millis)) => Ok(Time(millis)),
            (TimeFormat::Seconds, Some(seconds)) => Ok(Time(seconds.saturating_mul(1000))),
            (TimeFormat::Micros, Some(micros)) => Ok(Time(micros / 1000)),
            _ => self.read_any(text),
        }
    }

    fn read_any(&self, text: &[u8]) -> Result<Time, String> {
        let text = text.trim_ascii();
        let shift = match self.format {
            TimeFormat::Default => Some(0),
            TimeFormat::Seconds => Some(3),
            TimeFormat::Micros => Some(-3),
            TimeFormat::Nanos => Some(-6),
            TimeFormat::Pattern(_) => None,
        };
        match shift.and_then(|shift| epoch_millis(text, shift)) {
            // Nobody counts fractions of a millisecond in the first minutes of 1970.
            Some(1..100_000) if shift == Some(0) && text.contains(&b'.') => Err(format!(
                "{} looks like a spreadsheet's day number, or like seconds; export the column as dates, or set time_format",
                quote(text)
            )),
            Some(millis) => Ok(Time(millis)),
            None => self.read_spelled(text),
        }
    }

    fn read_spelled(&self, bytes: &[u8]) -> Result<Time, String> {
        let (time, text) = (quote(bytes), String::from_utf8_lossy(bytes));
        match &self.format {
            TimeFormat::Default => self.civil(&text).map_err(|_| {
                format!(
                    "{time} is not epoch milliseconds, RFC 3339 or YYYY-MM-DD HH:MM:SS; \
                     set time_format to its pattern, such as \"%d/%m/%Y %H:%M\" if the day comes \
                     first or \"%m/%d/%Y %H:%M\" if the month does"
                )
            }),
            TimeFormat::Pattern(pattern) => self.civil(&text).map_err(|error| {
                format!("{time} does not fit the time_format {pattern:?}: {error}")
            }),
            _ => Err(format!("{time} is not a number, which time_format says that it is")),
        }
    }

    fn civil(&self, text: &str) -> Result<Time, String> {
        let parse = || -> Result<Time, jiff::Error> {
            let TimeFormat::Pattern(pattern) = &self.format else {
                let pieces = temporal::Pieces::parse(text)?;
                let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
                return Ok(self.place(local, pieces.to_numeric_offset(), pieces.to_time_zone()?));
            };
            let parts = strtime::parse(pattern, text)?;
            if let Some(instant) = parts.timestamp() {
                return Ok(Time(instant.as_millisecond()));
            }
            let zone = parts.iana_time_zone().map(TimeZone::get).transpose()?;
            Ok(self.place(parts.to_datetime()?, parts.offset(), zone))
        };
        parse().map_err(|error| error.to_string())
    }

    /// Where clocks go back, a local time that occurs twice is taken as its first occurrence.
    fn place(&self, local: DateTime, offset: Option<Offset>, zone: Option<TimeZone>) -> Time {
        use jiff::tz::AmbiguousOffset::{Fold, Gap, Unambiguous};
        let offset = offset.unwrap_or_else(|| match zone.as_ref().or(self.zone.as_ref()) {
            None => Offset::UTC,
            Some(zone) => match zone.to_ambiguous_timestamp(local).offset() {
                Unambiguous { offset }
                | Gap { before: offset, .. }
                | Fold { before: offset, .. } => offset,
            },
        });
        let since_1970 = local.duration_since(civil::date(1970, 1, 1).at(0, 0, 0, 0));
        Time(
            since_1970.as_nanos().div_euclid(1_000_000) as i64 - i64::from(offset.seconds()) * 1000,
        )
    }
}

/// The value of 9 to 16 digits, as most times are. It takes them eight at a time.
#[inline(always)]
fn long_integer(text: &[u8]) -> Option<i64> {
    const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
    let value_of = |digits: u64| {
        let are_digits =
            (digits | digits.wrapping_add(0x0606_0606_0606_0606)) & 0xf0f0_f0f0_f0f0_f0f0 == 0;
        let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00ff_00ff_00ff_00ff;
        let fours = pairs.wrapping_mul(100).wrapping_add(pairs >> 16) & 0x0000_ffff_0000_ffff;
        are_digits.then_some((fours & 0xffff) * 10_000 + (fours >> 32))
    };
    let overlap = 16_usize.checked_sub(text.len()).filter(|overlap| *overlap < 8)?;
    let [first, last] =
        [text.first_chunk()?, text.last_chunk()?].map(|word| u64::from_le_bytes(*word) ^ ZEROS);
    Some((value_of(first << (8 * overlap))? * 100_000_000 + value_of(last)?).cast_signed())
}

/// A decimal number times 10 to the `shift`, rounded down and saturated. Exact, where going through
/// a float would move some times into the millisecond before.
fn epoch_millis(text: &[u8], shift: i32) -> Option<i64> {
    let text = str::from_utf8(text).ok()?;
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix('-').unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let mut digits = whole.bytes().chain(fraction.bytes());
    if whole.is_empty() || !digits.clone().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(shift) + i64::from(exponent);
    let magnitude = (0..kept).fold(0_i64, |number, _| {
        number.saturating_mul(10).saturating_add(digits.next().map_or(0, |d| i64::from(d - b'0')))
    });
    Some(match mantissa.starts_with('-') {
        true => -magnitude - i64::from(digits.any(|digit| digit != b'0')),
        false => magnitude,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(format: &str, zone: Option<&str>, text: &str) -> Result<i64, String> {
        let zone = zone.map(TimeReader::parse_zone).transpose()?;
        Ok(TimeReader { format: TimeFormat::parse(format)?, zone }.read(text.as_bytes())?.0)
    }

    #[test]
    fn every_spelling_of_one_instant_agrees() {
        for (format, zone, text) in [
            ("millis", None, "1681297200000"),
            ("millis", None, "1.6812972e12"),
            ("millis", None, "2023-04-12T11:00:00Z"),
            ("millis", Some("Asia/Tokyo"), "2023-04-12T13:00:00.0004+02:00"),
            ("millis", None, " 2023-04-12 11:00 "),
            ("millis", Some("Europe/Berlin"), "2023-04-12 13:00:00"),
            ("millis", Some("-11:00"), "2023-04-12"),
            ("seconds", None, "1681297200"),
            ("micros", None, "1681297200000999"),
            ("nanos", None, "1681297200000999999"),
            ("%d.%m.%y %H:%M", None, "12.04.23 11:00"),
            ("%m/%d/%Y %I:%M %p", Some("America/New_York"), "4/12/2023 7:00 AM"),
            ("%d/%b/%Y:%T %z", None, "12/Apr/2023:12:00:00 +0100"),
            ("%Y%m%d", Some("-11:00"), "20230412"),
            ("%s", None, "1681297200"),
        ] {
            assert_eq!(read(format, zone, text), Ok(1_681_297_200_000), "{text}");
        }
    }

    #[test]
    fn digits_are_read_as_parse_reads_them_at_every_length() {
        for length in 1..=18 {
            let digits = &"987654321090817263"[..length];
            assert_eq!(read("millis", None, digits), Ok(digits.parse().unwrap()));
            for (at, stray) in (0..length).flat_map(|at| [(at, b'/'), (at, b':'), (at, 0xca)]) {
                let mut text = digits.as_bytes().to_vec();
                text[at] = stray;
                assert_eq!(long_integer(&text), None);
            }
        }
    }

    #[test]
    fn fractions_round_down_exactly() {
        assert_eq!(read("seconds", None, "1.001"), Ok(1001));
        assert_eq!(read("micros", None, "-1"), Ok(-1));
        assert_eq!(read("millis", None, "1969-12-31T23:59:59.9995Z"), Ok(-1));
        assert_eq!(read("millis", None, "9999-12-31T23:59:59.999Z"), Ok(253_402_300_799_999));
        assert_eq!(read("seconds", None, "1e400"), Ok(i64::MAX));
    }

    #[test]
    fn day_first_and_month_first_are_never_guessed() {
        assert!(read("millis", None, "01/02/2024").unwrap_err().contains("set time_format"));
    }

    #[test]
    fn a_spreadsheets_day_number_is_not_taken_for_milliseconds() {
        assert!(read("millis", None, "45364.04").unwrap_err().contains("spreadsheet"));
        assert_eq!(read("seconds", None, "45.5"), Ok(45_500));
    }

    #[test]
    fn a_pattern_that_names_no_day_is_refused() {
        assert!(TimeFormat::parse("%H:%M").unwrap_err().contains("cannot read a time"));
        assert!(TimeFormat::parse("dd.MM.yyyy").unwrap_err().contains("strftime"));
    }
}
