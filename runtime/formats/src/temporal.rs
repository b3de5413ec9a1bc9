//! Dates and times, between counts of some unit and their ISO 8601 text.

use jiff::civil::{self, DateTime};
use jiff::fmt::temporal::{DateTimePrinter, Pieces};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use crate::fault::Fault;

const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
pub(crate) const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;
/// The years 0 to 9999, which RFC 3339 can write, in nanoseconds.
const WRITABLE: std::ops::Range<i128> = -719_528 * DAY..2_932_897 * DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Millis = 3,
    Micros = 6,
    Nanos = 9,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Temporal {
    Date,
    Time(Unit),
    Timestamp { unit: Unit, is_local: bool },
}

impl Temporal {
    /// How many nanoseconds it counts as one.
    fn step(self) -> i128 {
        match self {
            Temporal::Date => DAY,
            Temporal::Time(unit) | Temporal::Timestamp { unit, .. } => 10_i128.pow(9 - unit as u32),
        }
    }

    /// A count that has no such text, as a database's `infinity` lacks, stays a number.
    pub(crate) fn write(self, count: i128, out: &mut Vec<u8>) {
        let range = if let Temporal::Time(_) = self { 0..DAY } else { WRITABLE };
        let Some(nanos) = count.checked_mul(self.step()).filter(|it| range.contains(it)) else {
            return out.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
        };
        // Dividing 128 bits would take longer than all the rest of a record.
        let instant = i64::try_from(nanos).ok().and_then(|nanos| {
            Timestamp::new(nanos / 1_000_000_000, (nanos % 1_000_000_000) as i32).ok()
        });
        let moment = match instant {
            Some(instant) => Offset::UTC.to_datetime(instant),
            None => EPOCH.saturating_add(SignedDuration::from_nanos_i128(nanos)),
        };
        let printer = |unit| DateTimePrinter::new().precision(Some(unit as u8));
        out.push(b'"');
        match self {
            Temporal::Date => DateTimePrinter::new().print_date(&moment.date(), &mut *out),
            Temporal::Time(unit) => printer(unit).print_time(&moment.time(), &mut *out),
            Temporal::Timestamp { unit, .. } => printer(unit).print_datetime(&moment, &mut *out),
        }
        .expect("text goes into memory");
        let is_instant = matches!(self, Temporal::Timestamp { is_local: false, .. });
        out.extend_from_slice(if is_instant { b"Z\"" } else { b"\"" });
    }

    pub(crate) fn read(self, text: &str) -> Result<i128, Fault> {
        let unreadable = |_| format!("is not {}", self.describe());
        let (moment, offset) = match self {
            Temporal::Time(_) => (EPOCH.date().to_datetime(text.parse().map_err(unreadable)?), 0),
            _ => {
                let pieces = Pieces::parse(text).map_err(unreadable)?;
                let is_instant = matches!(self, Temporal::Timestamp { is_local: false, .. });
                let offset = pieces.to_numeric_offset().filter(|_| is_instant);
                let moment = pieces.date().to_datetime(pieces.time().unwrap_or_default());
                (moment, offset.map_or(0, |offset| offset.seconds()))
            }
        };
        let nanos = moment.duration_since(EPOCH).as_nanos() - i128::from(offset) * SECOND;
        match nanos % self.step() {
            0 => Ok(nanos / self.step()),
            _ => Err(format!("is {text:?}, which is finer than {}", self.describe()).into()),
        }
    }

    /// A number for a timestamp is epoch milliseconds, as a window's bounds are. One that is too
    /// large for that is in the schema's own unit.
    pub(crate) fn of_number(self, number: i128) -> i128 {
        let as_millis = number.checked_mul(1_000_000).filter(|it| WRITABLE.contains(it));
        match (self, as_millis) {
            (Temporal::Timestamp { .. }, Some(nanos)) => nanos / self.step(),
            _ => number,
        }
    }

    pub(crate) fn describe(self) -> String {
        let name = |unit| match unit {
            Unit::Millis => "milliseconds",
            Unit::Micros => "microseconds",
            Unit::Nanos => "nanoseconds",
        };
        match self {
            Temporal::Date => "a date such as \"2024-03-14\"".into(),
            Temporal::Time(unit) => format!("a time of day to {}", name(unit)),
            Temporal::Timestamp { unit, .. } => format!("an RFC 3339 time to {}", name(unit)),
        }
    }
}
