//! Times that are written as a date and a time of day.

use std::sync::LazyLock;

use jiff::civil::DateTime;
use jiff::fmt::{rfc2822, strtime, temporal};
use jiff::tz::{Offset, TimeZone};
use regex_lite::Regex;

/// A year-first date with any usual separator, a time, and an offset or UTC. Go's clients add the
/// zone's abbreviation to its offset.
static YEAR_FIRST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?xi)^(\d{4}) [-/.] (\d\d?) [-/.] (\d\d?)
          (?: (?:T|,?\s+) (\d\d?) (:\d\d (?: :\d\d (?:[.,]\d+)? )?) )?
          \s* (?: (?:UTC|GMT)? ([+-]\d\d (?: :?\d\d )?) (?: \s+ (?:[A-Z]{3,5}|[+-]\d+) )? | (UTC|GMT|Z) )? $",
    )
    .expect("the expression is fixed")
});

/// A month's name, or the year in front, leaves no doubt about which number is the day.
const PLAIN_PATTERNS: &[&str] = &[
    "%d/%b/%Y:%T %z",
    "%d %b %Y %T",
    "%d %b %Y %R",
    "%d %b %Y",
    "%d-%b-%Y %T",
    "%d-%b-%Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d, %Y %I:%M:%S %p",
    "%Y-%m-%d %I:%M %p",
    "%Y-%m-%d %I:%M:%S %p",
];

/// A local time, and what its text says of where it is.
pub struct Written {
    pub local: DateTime,
    pub offset: Option<Offset>,
    pub zone: Option<TimeZone>,
}

impl Written {
    /// Reads any spelling that can mean only one thing.
    pub fn read(text: &str) -> Option<Written> {
        let mail = || {
            let zoned = rfc2822::parse(text).ok()?;
            Some(Written { local: zoned.datetime(), offset: Some(zoned.offset()), zone: None })
        };
        iso_8601(text).or_else(|| iso_8601(&as_iso_8601(text)?)).or_else(mail).or_else(|| {
            PLAIN_PATTERNS.iter().find_map(|pattern| Written::by_pattern(pattern, text).ok())
        })
    }

    pub fn by_pattern(pattern: &str, text: &str) -> Result<Written, String> {
        let parse = || -> Result<Written, jiff::Error> {
            let parts = strtime::parse(pattern, text)?;
            if let Some(instant) = parts.timestamp() {
                let local = Offset::UTC.to_datetime(instant);
                return Ok(Written { local, offset: Some(Offset::UTC), zone: None });
            }
            let zone = parts.iana_time_zone().map(TimeZone::get).transpose()?;
            Ok(Written { local: parts.to_datetime()?, offset: parts.offset(), zone })
        };
        let written = parse().map_err(|error| error.to_string())?;
        match written.local.year() {
            year @ 0..1000 if !text.contains(&format!("{year:04}")) => {
                Err("%Y is a year of four digits; for one of two, write %y".into())
            }
            _ => Ok(written),
        }
    }
}

fn iso_8601(text: &str) -> Option<Written> {
    let pieces = temporal::Pieces::parse(text).ok()?;
    let is_utc = pieces.offset() == Some(temporal::PiecesOffset::Zulu);
    Some(Written {
        local: pieces.date().to_datetime(pieces.time().unwrap_or_default()),
        offset: pieces.to_numeric_offset().or(is_utc.then_some(Offset::UTC)),
        zone: pieces.to_time_zone().ok()?,
    })
}

fn as_iso_8601(text: &str) -> Option<String> {
    let found = YEAR_FIRST.captures(text)?;
    let part = |index, absent| found.get(index).map_or(absent, |part| part.as_str());
    let offset = part(6, if found.get(7).is_some() { "Z" } else { "" });
    let [year, month, day, hour] = [1, 2, 3, 4].map(|index| part(index, "0"));
    Some(format!("{year}-{month:0>2}-{day:0>2}T{hour:0>2}{}{offset}", part(5, ":00")))
}
