//! The ways to spell a time.

mod calendar;
mod epoch;

use jiff::civil;
use jiff::fmt::{strtime, temporal};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use serde::{Deserialize, Serialize};

pub use self::calendar::Written;
use crate::text::quote;
use crate::time::Time;

const NANOS_PER_MILLI: i128 = 1_000_000;

/// A source's `time_format`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeFormat {
    /// Epoch milliseconds or an unambiguous date. A number that looks like another unit is refused.
    #[default]
    Default,
    /// The same, and every number is milliseconds.
    Millis,
    Seconds,
    Micros,
    Nanos,
    Pattern(String),
}

/// A time zone, which is stored by its name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Zone {
    name: String,
    rules: TimeZone,
}

/// Turns a field's text into a time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeReader {
    pub format: TimeFormat,
    /// For times that name no zone or offset. UTC if absent.
    pub zone: Option<Zone>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// It may be far out of range.
    pub time: Time,
    /// What was written beyond the millisecond.
    pub nanos: u32,
    /// It lies in the hour that repeats when clocks go back.
    pub is_ambiguous: bool,
}

impl TimeFormat {
    pub fn parse(name: &str) -> Result<TimeFormat, String> {
        match name {
            "millis" => return Ok(TimeFormat::Millis),
            "seconds" => return Ok(TimeFormat::Seconds),
            "micros" => return Ok(TimeFormat::Micros),
            "nanos" => return Ok(TimeFormat::Nanos),
            _ => {}
        }
        let quoted = quote(name.as_bytes());
        if !name.contains('%') {
            return Err(format!(
                "{quoted} is not a time format; write \"millis\", \"seconds\", \"micros\", \
                 \"nanos\" or a strftime pattern such as \"%d.%m.%Y %H:%M\""
            ));
        }
        // A pattern that cannot read what it wrote would turn every record into a dead letter.
        let format = TimeFormat::Pattern(name.into());
        match format.sample().and_then(|text| Written::by_pattern(name, &text)) {
            Ok(_) => Ok(format),
            Err(error) => Err(format!("the pattern {quoted} cannot read a time: {error}")),
        }
    }

    /// One time as this format spells it. Its day, month and year could pass for each other.
    fn sample(&self) -> Result<String, String> {
        let zeros = match self {
            TimeFormat::Seconds => 0,
            TimeFormat::Default | TimeFormat::Millis => 3,
            TimeFormat::Micros => 6,
            TimeFormat::Nanos => 9,
            TimeFormat::Pattern(pattern) => {
                let sample = civil::date(2001, 2, 3).at(4, 5, 6, 0).in_tz("Europe/London");
                let written = sample.and_then(|sample| strtime::format(pattern, &sample));
                return written.map_err(|error| error.to_string());
            }
        };
        Ok(format!("981173106{}", "0".repeat(zeros)))
    }
}

impl Zone {
    /// Finds a zone by its IANA name, or reads a fixed offset such as `+01:00`.
    pub fn parse(name: &str) -> Result<Zone, String> {
        let rules = temporal::DateTimeParser::new().parse_time_zone(name).map_err(|_| {
            format!(
                "{} is not a time zone; write a name such as \"Europe/Berlin\", or \"+01:00\"",
                quote(name.as_bytes())
            )
        })?;
        Ok(Zone { name: name.into(), rules })
    }

    pub fn rules(&self) -> &TimeZone {
        &self.rules
    }
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Zone, String> {
        Zone::parse(&name)
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> String {
        zone.name
    }
}

impl Reading {
    #[inline(always)]
    pub fn at(time: Time) -> Reading {
        Reading { time, ..Reading::default() }
    }

    fn of_nanos(nanos: i128) -> Reading {
        let millis = nanos.div_euclid(NANOS_PER_MILLI).clamp(i64::MIN.into(), i64::MAX.into());
        let nanos = nanos.rem_euclid(NANOS_PER_MILLI) as u32;
        Reading { nanos, ..Reading::at(Time(millis as i64)) }
    }
}

impl TimeReader {
    /// For Kafka's own timestamps, which are milliseconds whatever they look like.
    pub const MILLIS: TimeReader = TimeReader { format: TimeFormat::Millis, zone: None };

    /// The time that `text` spells, which may be far out of range; or why it spells none.
    pub fn read(&self, text: &[u8]) -> Result<Time, String> {
        self.read_near(text, Time::NONE).map(|reading| reading.time)
    }

    /// Whether it would take a text that `earlier` reads for another time.
    pub fn contradicts(&self, earlier: &TimeReader) -> bool {
        let sample = earlier.format.sample().unwrap_or_default();
        let [is, was] = [self, earlier].map(|reader| reader.read(sample.as_bytes()));
        self.zone != earlier.zone || (is != was && is.is_ok_and(Time::is_valid))
    }

    /// Of a local time that occurs twice, this takes the occurrence that is nearest to `latest`.
    #[inline(always)]
    pub fn read_near(&self, text: &[u8], latest: Time) -> Result<Reading, String> {
        match (&self.format, epoch::long_integer(text)) {
            (TimeFormat::Default, Some(millis @ 1_000_000_000_000..10_000_000_000_000))
            | (TimeFormat::Millis, Some(millis)) => Ok(Reading::at(Time(millis))),
            (TimeFormat::Seconds, Some(seconds)) => {
                Ok(Reading::at(Time(seconds.saturating_mul(1000))))
            }
            (TimeFormat::Micros, Some(micros)) => Ok(Reading {
                nanos: (micros % 1000) as u32 * 1000,
                ..Reading::at(Time(micros / 1000))
            }),
            _ => self.read_any(text.trim_ascii(), latest),
        }
    }

    fn read_any(&self, text: &[u8], latest: Time) -> Result<Reading, String> {
        // The commonest spelling by far, which a schema's timestamps have too.
        if let (TimeFormat::Default | TimeFormat::Millis, [.., b'Z']) = (&self.format, text)
            && let Ok(instant) = temporal::DateTimeParser::new().parse_timestamp(text)
            && let Ok(nanos) = u32::try_from(instant.subsec_nanosecond())
        {
            return Ok(Reading {
                nanos: nanos % 1_000_000,
                ..Reading::at(Time(instant.as_millisecond()))
            });
        }
        let digits_to_nanos = match &self.format {
            TimeFormat::Seconds => 9,
            TimeFormat::Default | TimeFormat::Millis => 6,
            TimeFormat::Micros => 3,
            TimeFormat::Nanos => 0,
            TimeFormat::Pattern(pattern) => {
                return match Written::by_pattern(pattern, &String::from_utf8_lossy(text)) {
                    Ok(written) => Ok(self.place(written, latest)),
                    Err(error) => Err(format!(
                        "{} does not fit the time_format {pattern:?}: {error}",
                        quote(text)
                    )),
                };
            }
        };
        match (&self.format, epoch::scaled(text, digits_to_nanos).map(Reading::of_nanos)) {
            (TimeFormat::Default, Some(reading)) => match epoch::lookalike(text, reading.time.0) {
                None => Ok(reading),
                Some((what, setting)) => Err(format!(
                    "{} looks like {what}; set time_format = {setting:?}, or \"millis\" if it \
                     really is epoch milliseconds",
                    quote(text)
                )),
            },
            (_, Some(reading)) => Ok(reading),
            (TimeFormat::Default | TimeFormat::Millis, None) => {
                let written = Written::read(&String::from_utf8_lossy(text));
                written.map(|written| self.place(written, latest)).ok_or_else(|| {
                    format!(
                        "{} is not epoch milliseconds, RFC 3339 or YYYY-MM-DD HH:MM:SS; \
                         set time_format to its pattern, such as \"%d/%m/%Y %H:%M\" if the day \
                         comes first or \"%m/%d/%Y %H:%M\" if the month does",
                        quote(text)
                    )
                })
            }
            _ => Err(format!("{} is not a number, which time_format says that it is", quote(text))),
        }
    }

    fn place(&self, Written { local, offset, zone }: Written, latest: Time) -> Reading {
        let since_1970 = local.duration_since(civil::date(1970, 1, 1).at(0, 0, 0, 0)).as_nanos();
        let at = |offset: Offset| {
            Reading::of_nanos(since_1970 - i128::from(offset.seconds()) * 1000 * NANOS_PER_MILLI)
        };
        let zone = zone.as_ref().or(self.zone.as_ref().map(|zone| &zone.rules));
        let (None, Some(zone)) = (offset, zone) else { return at(offset.unwrap_or(Offset::UTC)) };
        match zone.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Gap { before: offset, .. } => at(offset),
            AmbiguousOffset::Fold { before, after } => {
                let (first, second) = (at(before), at(after));
                let distance = |reading: Reading| reading.time.0.abs_diff(latest.0);
                let nearest = if distance(first) < distance(second) { first } else { second };
                Reading { is_ambiguous: true, ..nearest }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_of(name: &str) -> Result<TimeFormat, String> {
        if name.is_empty() { Ok(TimeFormat::Default) } else { TimeFormat::parse(name) }
    }

    fn read(format: &str, zone: Option<&str>, text: &str) -> Result<i64, String> {
        let zone = zone.map(Zone::parse).transpose()?;
        Ok(TimeReader { format: format_of(format)?, zone }.read(text.as_bytes())?.0)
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
            ("", Some("Asia/Tokyo"), "2023-04-12T11:00:00Z"),
            ("", Some("Asia/Tokyo"), "2023-04-12 11:00:00 UTC"),
            ("", None, "2023-04-12 13:00:00 +02:00"),
            ("", None, "2023-04-12 13:00:00.000 +0200 CEST"),
            ("", None, "2023-04-12 13:00 GMT+02"),
            ("", None, "2023/04/12 11:00:00"),
            ("", Some("-02:00"), "2023.4.12 9:00"),
            ("", None, "Wed, 12 Apr 2023 11:00:00 GMT"),
            ("", None, "12/Apr/2023:12:00:00 +0100"),
            ("", Some("-11:00"), "12-Apr-2023"),
            ("", Some("-11:00"), "April 12, 2023"),
            ("", Some("+02:00"), "Apr 12, 2023 1:00:00 PM"),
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
                assert_eq!(epoch::long_integer(&text), None);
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
        assert!(read("", None, "01/02/2024").unwrap_err().contains("set time_format"));
    }

    #[test]
    fn a_spreadsheets_day_number_is_not_taken_for_milliseconds() {
        assert!(read("", None, "45364.04").unwrap_err().contains("spreadsheet"));
        assert_eq!(read("seconds", None, "45.5"), Ok(45_500));
    }

    #[test]
    fn numbers_that_are_hardly_milliseconds_name_their_setting() {
        for (text, setting) in [
            ("1700000040", "\"seconds\""),
            ("1700000040.25", "\"seconds\""),
            ("946684800", "\"seconds\""),
            ("20240301", "\"%Y%m%d\""),
            ("2024030112", "\"%Y%m%d%H\""),
            ("202403011230", "\"%Y%m%d%H%M\""),
            ("20240301123059", "\"%Y%m%d%H%M%S\""),
        ] {
            let refusal = read("", None, text).unwrap_err();
            assert!(refusal.contains(&format!("time_format = {setting}")), "{refusal}");
            assert_eq!(read("millis", None, text), Ok(text.parse::<f64>().unwrap() as i64));
        }
        for millis in [0, 540_000, 20_241_301, 604_800_000, 946_684_800_000, -1_700_000_040] {
            assert_eq!(read("", None, &millis.to_string()), Ok(millis));
        }
    }

    #[test]
    fn a_zones_abbreviation_alone_is_never_guessed() {
        assert!(read("", None, "2023-04-12 11:00:00 IST").is_err());
    }

    #[test]
    fn a_full_year_is_not_read_from_two_digits() {
        assert!(read("%m/%d/%Y", None, "3/1/24").unwrap_err().contains("write %y"));
        assert!(read("", None, "12-Apr-23").is_err());
        assert_eq!(read("%m/%d/%Y", None, "1/1/0001"), Ok(-62_135_596_800_000));
    }

    #[test]
    fn what_is_finer_than_a_millisecond_is_kept_apart() {
        for (format, text) in [
            ("", "2023-04-12T11:00:00.000123Z"),
            ("", "1681297200000.123"),
            ("seconds", "1681297200.000123"),
            ("micros", "1681297200000123"),
            ("nanos", "1681297200000123000"),
        ] {
            let reader = TimeReader { format: format_of(format).unwrap(), zone: None };
            let Reading { time, nanos, .. } =
                reader.read_near(text.as_bytes(), Time::NONE).unwrap();
            assert_eq!((time.0, nanos), (1_681_297_200_000, 123_000), "{text}");
        }
    }

    #[test]
    fn a_pattern_that_names_no_day_is_refused() {
        assert!(TimeFormat::parse("%H:%M").unwrap_err().contains("cannot read a time"));
        assert!(TimeFormat::parse("dd.MM.yyyy").unwrap_err().contains("strftime"));
    }
}
