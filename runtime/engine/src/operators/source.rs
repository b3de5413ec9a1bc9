//! Gives each record of a source its payload, key, time and clock.

use std::borrow::Cow;

use super::{Context, Operator, Stop};
use crate::batch::{Batch, Row};
use crate::definition;
use crate::fields::{self, Field};
use crate::limits::RECORD_BYTES;
use crate::task::{Progress, REDRIVEN};
use crate::text::quote;
use crate::time::Time;

pub(super) struct Source {
    pub(super) index: usize,
    /// Some step could find its records late, so one without a time cannot be given the present.
    pub(super) needs_time: bool,
}

/// The payload that the source's `value` picks out.
#[inline(always)]
fn payload<'a>(source: &definition::Source, row: &Row<'a>) -> Result<Option<&'a [u8]>, String> {
    let (Some(path), Some(value)) = (&source.value, row.value) else { return Ok(row.value) };
    let found = fields::find(value, path)
        .map_err(|problem| format!("the value field {path:?} {problem}"))?;
    Ok((!found.is_null()).then(|| found.raw()))
}

/// A field of the payload, or else of the envelope that `value` took it from.
#[inline(always)]
fn field_text<'a>(
    field: &Field,
    row: &Row<'a>,
    payload: Option<&'a [u8]>,
    unwrapped: bool,
) -> Result<Cow<'a, [u8]>, String> {
    if !unwrapped {
        return field.text(row);
    }
    field
        .text(&Row { value: payload, ..*row })
        .or_else(|problem| field.text(row).map_err(|_| problem))
}

/// The time that a record names; none for a delete whose time would be in its value.
#[inline(always)]
fn named_time(
    source: &definition::Source,
    row: &Row<'_>,
    payload: Option<&[u8]>,
) -> Result<Option<Time>, String> {
    let Some(field) = &source.time else { return Ok(Some(row.stamp.time)) };
    let text = match field_text(field, row, payload, source.value.is_some()) {
        Err(_) if payload.is_none() && field.value_names().next().is_some() => return Ok(None),
        text => text.map_err(|problem| format!("the time {problem}"))?,
    };
    match source.time_reader.read(&text) {
        Ok(time) if time.is_valid() => Ok(Some(time)),
        Ok(_) => Err(format!(
            "the time field {field} holds {}, which is outside the years 1 to 9999; if it counts in another unit, set time_format",
            quote(&text)
        )),
        Err(problem) => Err(format!("the time field {field} is unreadable: {problem}")),
    }
}

/// A decoded record's time as its source would read it, or [`Time::NONE`].
pub(crate) fn event_time(source: &definition::Source, row: &Row<'_>) -> Time {
    let time = payload(source, row).and_then(|payload| named_time(source, row, payload));
    time.ok().flatten().unwrap_or(Time::NONE)
}

struct Usable<'a> {
    /// None if it has no time of its own, and so moves no clock.
    time: Option<Time>,
    key: Option<Cow<'a, [u8]>>,
    payload: Option<&'a [u8]>,
}

impl Source {
    #[inline(always)]
    fn read<'a>(
        &self,
        source: &definition::Source,
        row: &Row<'a>,
        now: Time,
    ) -> Result<Usable<'a>, String> {
        if row.bytes() > RECORD_BYTES.get() {
            let (bytes, flag) = (row.bytes(), RECORD_BYTES.flag());
            return Err(format!(
                "the record has {bytes} bytes, past the limit of {RECORD_BYTES}; split it, \
                 or raise {flag}"
            ));
        }
        let payload = payload(source, row)?;
        let time = match named_time(source, row, payload)? {
            Some(Time::NONE) if self.needs_time => {
                return Err("the record has no timestamp; name the field that holds its time with the source's \"time\"".into());
            }
            Some(Time::NONE) => Some(now),
            Some(time) if !time.is_valid() => {
                return Err(format!("its time, {} ms, is outside the years 1 to 9999", time.0));
            }
            time => time,
        };
        // Until now a record's clock holds the timestamp that it came with, which decode cannot change.
        let written = Some(row.stamp.clock)
            .filter(|written| *written != Time::NONE)
            .map_or(now, |written| written.min(now));
        if let Some(time) = time.filter(|time| *time > written + source.max_ahead) {
            return Err(format!(
                "its time, {time}, is {} ahead of {written}, when it was written or read; the source's max_ahead is {}",
                time - written,
                source.max_ahead
            ));
        }
        let key = match &source.key {
            Some(field) => Some(
                field_text(field, row, payload, source.value.is_some())
                    .map_err(|problem| format!("the key {problem}"))?,
            ),
            None => row.key.map(Cow::Borrowed),
        };
        Ok(Usable { time, key, payload })
    }
}

impl Operator for Source {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let source = &cx.setup.plan.pipeline.sources[self.index];
        let origin =
            input.stamps[0].origin.expect("a task gives every record that it receives an origin");
        let partition = (origin.topic, origin.partition);
        let (mut highest, others) =
            (cx.clocks.highest(partition), cx.clocks.lowest_beside(partition));
        let mut watermark = cx.clocks.progress().watermark;
        // Most batches keep their bytes, and are stamped in place and passed on whole.
        let mut copying = source.key.is_some() || source.value.is_some();
        let rows = input.len();
        for index in 0..rows {
            let row = input.row(index);
            let usable = match self.read(source, &row, cx.now) {
                Ok(usable) => usable,
                Err(reason) => {
                    cx.fail(index, &row, reason);
                    if !std::mem::replace(&mut copying, true) {
                        cx.given = input.rows().take(index).collect();
                    }
                    continue;
                }
            };
            let mut stamp = row.stamp;
            highest = highest.max(usable.time.unwrap_or(Time::NONE));
            stamp.time = usable.time.or(highest.finite().map(Time)).unwrap_or(Time(0));
            let clock = highest - source.grace;
            stamp.clock = if stamp.clock == REDRIVEN { watermark } else { clock };
            stamp.watermark = watermark;
            watermark = watermark.max(clock.min(others));
            if copying {
                cx.given.push(Row {
                    key: usable.key.as_deref(),
                    value: usable.payload,
                    stamp,
                    ..row
                });
            } else {
                input.stamps[index] = stamp;
            }
        }
        if cx.failures.len() < rows {
            cx.clocks.observe(partition, highest, cx.now);
        }
        Ok(if copying { rows } else { cx.pass_on(input) })
    }

    fn outgoing(&self, _: Progress, cx: &Context<'_>) -> Progress {
        cx.clocks.progress()
    }
}
