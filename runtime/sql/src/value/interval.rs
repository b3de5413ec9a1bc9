//! Lengths of time. Months and days are kept apart, since neither has one length.

use std::fmt;

use brooklet_record::text::{quote, suggest};

use super::moment::{DAY, Moment, SECOND};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Interval {
    pub(crate) months: i32,
    pub(crate) days: i32,
    pub(crate) micros: i64,
}

const fn of(months: i32, days: i32, micros: i64) -> Interval {
    Interval { months, days, micros }
}

const UNITS: [(&str, Interval); 10] = [
    ("year", of(12, 0, 0)),
    ("quarter", of(3, 0, 0)),
    ("month", of(1, 0, 0)),
    ("week", of(0, 7, 0)),
    ("day", of(0, 1, 0)),
    ("hour", of(0, 0, 3600 * SECOND)),
    ("minute", of(0, 0, 60 * SECOND)),
    ("second", of(0, 0, SECOND)),
    ("millisecond", of(0, 0, 1000)),
    ("microsecond", of(0, 0, 1)),
];

const TOO_LONG: &str = "the interval overflows";

impl Interval {
    /// One `day`, or one of `DAYS`.
    pub(crate) fn unit(name: &str) -> Result<Interval, String> {
        let singular = name.strip_suffix(['s', 'S']).unwrap_or(name);
        let unit = UNITS.iter().find(|(known, _)| known.eq_ignore_ascii_case(singular));
        unit.map(|(_, unit)| *unit).ok_or_else(|| {
            let hint = suggest(name, UNITS.map(|(name, _)| name));
            format!("there is no unit of time {}{hint}", quote(name.as_bytes()))
        })
    }

    /// Reads such as `1 day 2 hours`.
    pub(crate) fn parse(text: &str) -> Result<Interval, String> {
        let malformed = || format!("{} is no interval such as '2 hours'", quote(text.as_bytes()));
        let (mut words, mut total) = (text.split_whitespace(), None::<Interval>);
        while let Some(count) = words.next() {
            let (count, unit) = count.parse().ok().zip(words.next()).ok_or_else(malformed)?;
            total = Some(total.unwrap_or_default().plus(Interval::unit(unit)?.times(count)?)?);
        }
        total.ok_or_else(malformed)
    }

    pub(crate) fn between(earlier: Moment, later: Moment) -> Interval {
        let micros = later.micros - earlier.micros;
        of(0, (micros / DAY) as i32, micros % DAY)
    }

    pub(crate) fn plus(self, other: Interval) -> Result<Interval, String> {
        let sum = || {
            let (months, days) =
                (self.months.checked_add(other.months)?, self.days.checked_add(other.days)?);
            Some(of(months, days, self.micros.checked_add(other.micros)?))
        };
        sum().ok_or_else(|| TOO_LONG.into())
    }

    pub(crate) fn times(self, count: i64) -> Result<Interval, String> {
        let scaled = |part: i32| i32::try_from(count.checked_mul(part.into())?).ok();
        let product =
            || Some(of(scaled(self.months)?, scaled(self.days)?, self.micros.checked_mul(count)?));
        product().ok_or_else(|| TOO_LONG.into())
    }

    /// With months of 30 days.
    pub(crate) fn length(self) -> i128 {
        let days = 30 * i128::from(self.months) + i128::from(self.days);
        days * i128::from(DAY) + i128::from(self.micros)
    }

    /// A day that the month lacks becomes its last.
    pub(crate) fn after(self, start: Moment) -> Result<Moment, String> {
        let mut start = start.with_time_of_day();
        if self.months != 0 {
            let months = jiff::Span::new().try_months(self.months);
            let later = months.and_then(|months| start.civil().checked_add(months));
            start = Moment::of_civil(later.map_err(|_| TOO_LONG)?, start.kind)?;
        }
        Moment::new(i128::from(start.micros) + Interval { months: 0, ..self }.length(), start.kind)
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [(self.months / 12, "year"), (self.months % 12, "month"), (self.days, "day")];
        let spell = |(count, unit): (i32, &str)| {
            format!("{count} {unit}{}", if count.unsigned_abs() == 1 { "" } else { "s" })
        };
        let mut parts = Vec::from_iter(counts.into_iter().filter(|it| it.0 != 0).map(spell));
        if self.micros != 0 || parts.is_empty() {
            let (seconds, micros) = ((self.micros / SECOND).abs(), (self.micros % SECOND).abs());
            let sign = if self.micros < 0 { "-" } else { "" };
            let fraction = format!(".{micros:06}");
            let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
            let (hours, minutes) = (seconds / 3600, seconds / 60 % 60);
            parts.push(format!("{sign}{hours:02}:{minutes:02}:{:02}{fraction}", seconds % 60));
        }
        f.write_str(&parts.join(" "))
    }
}
