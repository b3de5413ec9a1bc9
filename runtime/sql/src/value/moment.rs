//! Dates and timestamps.

use std::fmt;

use brooklet_record::fields::Written;
use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};
use jiff::tz::TimeZone;

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const DAY: i64 = 86_400 * SECOND;

const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);
const YEARS_1_TO_9999: std::ops::Range<i128> = -62_135_596_800_000_000..253_402_300_800_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MomentKind {
    Date,
    /// `TIMESTAMP`: what a clock shows, in no zone.
    Local,
    /// `TIMESTAMPTZ`, which is shown in UTC.
    Instant,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    /// Since 1970.
    pub(crate) micros: i64,
    pub(crate) kind: MomentKind,
}

impl Moment {
    pub(crate) fn new(micros: i128, kind: MomentKind) -> Result<Moment, String> {
        match YEARS_1_TO_9999.contains(&micros) {
            true => Ok(Moment { micros: micros as i64, kind }),
            false => Err("the time is outside the years 1 to 9999".into()),
        }
    }

    pub(crate) fn of_civil(time: DateTime, kind: MomentKind) -> Result<Moment, String> {
        let micros = time.duration_since(EPOCH).as_nanos().div_euclid(1000);
        Moment::new(micros, kind).map(|moment| moment.to(kind))
    }

    /// As in DuckDB, only an instant heeds the zone that is written.
    pub(crate) fn of_written(written: Written, kind: MomentKind) -> Result<Moment, String> {
        let local = Moment::of_civil(written.local, kind)?;
        match written.offset.map(TimeZone::fixed).or(written.zone) {
            Some(zone) if kind == MomentKind::Instant => local.placed_in(&zone),
            _ => Ok(local),
        }
    }

    pub(crate) fn civil(self) -> DateTime {
        EPOCH.saturating_add(SignedDuration::from_micros(self.micros))
    }

    pub(crate) fn to(self, kind: MomentKind) -> Moment {
        let time_of_day = if kind == MomentKind::Date { self.micros.rem_euclid(DAY) } else { 0 };
        Moment { micros: self.micros - time_of_day, kind }
    }

    /// A date becomes its midnight.
    pub(crate) fn with_time_of_day(self) -> Moment {
        if self.kind == MomentKind::Date { self.to(MomentKind::Local) } else { self }
    }

    /// The instant at which the zone's clocks show this. DuckDB takes the later of two.
    pub(crate) fn placed_in(self, zone: &TimeZone) -> Result<Moment, String> {
        use jiff::tz::AmbiguousOffset::{Fold, Gap, Unambiguous};
        let (Unambiguous { offset } | Gap { before: offset, .. } | Fold { after: offset, .. }) =
            zone.to_ambiguous_timestamp(self.civil()).offset();
        let micros = self.micros - i64::from(offset.seconds()) * SECOND;
        Moment::new(micros.into(), MomentKind::Instant)
    }

    /// What the zone's clocks show at this instant.
    pub(crate) fn shown_in(self, zone: &TimeZone) -> Result<Moment, String> {
        let instant = jiff::Timestamp::from_microsecond(self.micros);
        let offset = zone.to_offset(instant.unwrap_or(jiff::Timestamp::MAX));
        Moment::new((self.micros + i64::from(offset.seconds()) * SECOND).into(), MomentKind::Local)
    }

    pub(crate) fn to_rfc_3339(self) -> String {
        match self.kind {
            MomentKind::Date => self.civil().date().to_string(),
            MomentKind::Local => self.civil().to_string(),
            MomentKind::Instant => format!("{}Z", self.civil()),
        }
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_rfc_3339().replace('T', " ").replace('Z', "+00"))
    }
}
