//! The one place that says what a record's time is.

use brooklet_plan::definition::Source;
use brooklet_record::batch::Row;
use brooklet_record::fields::{Envelope, Reading};
use brooklet_record::text::quote;
use brooklet_record::time::Time;

/// The time in a record's field; else the one that it came with, from Kafka or from `decode`. None
/// for a delete whose time would be in its value. `latest` is its partition's highest time.
#[inline(always)]
pub(super) fn own_time(
    source: &Source,
    row: &Row<'_>,
    envelope: Option<Envelope<'_>>,
    latest: Time,
) -> Result<Option<Reading>, String> {
    let Some(field) = &source.time else {
        return match row.stamp.time {
            time if time.is_valid() || time == Time::NONE => Ok(Some(Reading::at(time))),
            time => Err(format!("its time, {} ms, is outside the years 1 to 9999", time.0)),
        };
    };
    let text = match envelope {
        None => field.text_by(
            #[inline(always)]
            |locator| locator.look(row),
        ),
        Some(envelope) => field.text_by(|locator| envelope.look(locator, row)),
    };
    let text = match text {
        Err(_) if row.value.is_none() && field.value_names().next().is_some() => return Ok(None),
        text => text.map_err(|lack| format!("the time {lack}"))?,
    };
    match source.time_reader.read_near(&text, latest) {
        Ok(reading) if reading.time.is_valid() => Ok(Some(reading)),
        Ok(_) => Err(format!(
            "the time field {field} holds {}, which is outside the years 1 to 9999; if it counts in another unit, set time_format",
            quote(&text)
        )),
        Err(problem) => Err(format!("the time field {field} is unreadable: {problem}")),
    }
}

/// What a source knows of the moment at which it reads a record.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub(super) now: Time,
    /// The record's Kafka timestamp or the present, whichever is earlier.
    pub(super) written_at: Time,
    /// The highest time of its partition so far.
    pub(super) latest: Time,
}

/// The time that a record goes on with, and how far it moves its partition's clock. With
/// `needs_time`, some step could find it late, so it cannot be given the present.
#[inline(always)]
pub(super) fn settle(
    source: &Source,
    own: Option<Reading>,
    needs_time: bool,
    Moment { now, written_at, latest }: Moment,
) -> Result<(Reading, Time), String> {
    let reading = match own {
        None => return Ok((Reading::at(Time(latest.finite().unwrap_or(0))), Time::NONE)),
        Some(Reading { time: Time::NONE, .. }) if needs_time => {
            return Err("the record has no timestamp; name the field that holds its time with the source's \"time\"".into());
        }
        Some(Reading { time: Time::NONE, .. }) => Reading::at(now),
        Some(reading) => reading,
    };
    let time = reading.time;
    if time > written_at && time > written_at + source.max_ahead {
        return Err(format!(
            "its time, {time}, is {} ahead of {written_at}, when it was written or read; the source's max_ahead is {}",
            time - written_at,
            source.max_ahead
        ));
    }
    Ok((reading, time.min(written_at)))
}
