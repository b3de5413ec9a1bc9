//! Gives each record of a source its payload, key, time and clock.

mod row_keys;
mod time;

use std::borrow::Cow;

use brooklet_plan::definition::{self, End};
use brooklet_record::batch::{Batch, Row, Stamp};
use brooklet_record::fields::{self, Envelope, Locator, Spelling};
use brooklet_record::limits::RECORD_BYTES;
use brooklet_record::time::{Span, Time};

use self::row_keys::RowKey;
use self::time::Moment;
use super::{Context, Operator, Stop};
use crate::state::space::{Area, Space};
use crate::{Progress, Skip};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

pub(super) struct Source {
    pub(super) space: Space,
    pub(super) index: usize,
    /// Some step could find its records late, so one without a time cannot be given the present.
    pub(super) needs_time: bool,
}

/// Puts the payload in place of the record's value, and returns the envelope that it was in.
#[inline(always)]
fn unwrap<'a>(
    source: &'a definition::Source,
    row: &mut Row<'a>,
) -> Result<Option<Envelope<'a>>, String> {
    // Some producers mark every text, and JSON's readers refuse that.
    if let Some(json) = row.value.and_then(|value| value.strip_prefix(BYTE_ORDER_MARK))
        && matches!(json.trim_ascii_start(), [b'{' | b'[', ..])
    {
        row.value = Some(json);
    }
    let (Some(value), Some(document)) = (&source.value, row.value) else { return Ok(None) };
    match fields::find(document, value) {
        Ok(Some(found)) => row.value = (!found.is_null()).then(|| found.raw()),
        _ => {
            let locator = Locator::Value(value.clone());
            let lack = locator.look(row).err().map(|lack| lack.to_string());
            return Err(format!("the value {}", lack.unwrap_or_default()));
        }
    }
    Ok(Some(Envelope { document, value }))
}

/// A decoded record's time as its source would read it after `latest`, or [`Time::NONE`].
pub(crate) fn event_time<'a>(
    source: &'a definition::Source,
    mut row: Row<'a>,
    latest: Time,
) -> Time {
    let own = unwrap(source, &mut row).and_then(|it| time::own_time(source, &row, it, latest));
    own.ok().flatten().map_or(Time::NONE, |reading| reading.time)
}

/// Reads the records of one batch, which are of one partition.
struct Reader<'a> {
    source: &'a definition::Source,
    spelling: Spelling,
    needs_time: bool,
    now: Time,
    highest: Time,
    /// For each part of the key: whether a payload has had it.
    is_in_rows: Vec<bool>,
    ambiguous_times: u64,
    /// What is known of the database row that the next record changes.
    row_key: Option<RowKey>,
    /// The key that the last record took its row away from.
    vacated: Option<Vec<u8>>,
}

impl<'a> Reader<'a> {
    /// Gives `row` its payload and time, and returns its key.
    #[inline(always)]
    fn read<'r>(&mut self, row: &mut Row<'r>) -> Result<Option<Cow<'r, [u8]>>, String>
    where
        'a: 'r,
    {
        if row.bytes() > RECORD_BYTES.get() {
            let (bytes, flag) = (row.bytes(), RECORD_BYTES.flag());
            return Err(format!(
                "the record has {bytes} bytes, past the limit of {RECORD_BYTES}; split it, \
                 or raise {flag}"
            ));
        }
        let envelope = unwrap(self.source, row)?;
        let timestamp = row.stamp.origin.map_or(Time::NONE, |origin| origin.written_at);
        let written_at = if timestamp == Time::NONE { self.now } else { timestamp.min(self.now) };
        let moment = Moment { now: self.now, written_at, latest: self.highest };
        let own = time::own_time(self.source, row, envelope, self.highest)?;
        let (reading, proven) = time::settle(self.source, own, self.needs_time, moment)?;
        let key = match self.source.key {
            None => row.key.map(Cow::Borrowed),
            Some(_) => self.key_of(row, envelope)?,
        };
        (row.stamp.time, row.stamp.nanos) = (reading.time, reading.nanos);
        row.stamp.origin.iter_mut().for_each(|origin| origin.written_at = written_at);
        self.highest = self.highest.max(proven);
        self.ambiguous_times += u64::from(reading.is_ambiguous);
        Ok(key)
    }

    #[inline(always)]
    fn reason_to_skip(&self, row: &Row<'_>) -> Option<Skip> {
        let (known, origin) = self.row_key.as_ref().zip(row.stamp.origin)?;
        // A tombstone follows each delete, and outlasts it in a compacted topic.
        let deletes_nothing = row.value.is_none() && known.last().is_none();
        (deletes_nothing.then_some(Skip::NullValue))
            .or(known.is_newer_than(origin).then_some(Skip::OlderRow))
    }

    #[inline(always)]
    fn key_of<'r>(
        &mut self,
        row: &mut Row<'r>,
        envelope: Option<Envelope<'r>>,
    ) -> Result<Option<Cow<'r, [u8]>>, String>
    where
        'a: 'r,
    {
        let Some(field) = &self.source.key else { return Ok(None) };
        let key = match envelope {
            None => field.key(row, self.spelling),
            Some(envelope) => field.key_by(self.spelling, |index, locator| {
                envelope.look_for_key(locator, row, &mut self.is_in_rows[index])
            }),
        };
        if self.source.table {
            let fields = row.value.or_else(|| envelope?.old_row());
            let row_id = fields::row_id(row.key, fields);
            row.stamp.origin.iter_mut().for_each(|origin| origin.row_id = row_id);
            // Only a primary key is sure to stand for one row. A tombstone has nothing else.
            let last = self.row_key.as_ref().and_then(RowKey::last);
            let last = last.filter(|_| row_id.is_some() || envelope.is_none()).map(<[u8]>::to_vec);
            if row.value.is_none() && last.is_some() {
                return Ok(last.map(Cow::Owned));
            }
            let of_old_row = || {
                let envelope =
                    envelope.filter(|it| row.value.is_some() && it.old_row().is_some())?;
                let look = |_, locator| envelope.look_in_old_row(locator, row);
                field.key_by(self.spelling, look).ok().map(Cow::into_owned)
            };
            let was = last.or_else(of_old_row);
            self.vacated = was.filter(|was| key.as_ref().is_ok_and(|key| **key != **was));
        }
        match key {
            Ok(key) => Ok(Some(key)),
            // What a null key means is for the steps to say.
            Err(lack) if lack.is_null() && !self.source.table => Ok(None),
            Err(lack) => Err(format!("the key {lack}")),
        }
    }
}

impl Source {
    /// The time from which records are skipped, and the one that ends a partition. Only a `grace`
    /// says how far out of order records come, so without one no time does.
    fn limits(&self, source: &definition::Source) -> (Time, Option<Time>) {
        let End::At(end) = source.end else { return (Time::END, None) };
        (end, (self.needs_time || source.grace > Span::ZERO).then(|| end + source.grace))
    }
}

impl Operator for Source {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let source = &cx.setup.plan.pipeline.sources[self.index];
        let origin =
            input.stamps[0].origin.expect("a task gives every record that it receives an origin");
        let partition = (origin.topic, origin.partition);
        let others = cx.clocks.lowest_beside(partition);
        let mut watermark = cx.clocks.progress().watermark;

        let parts = source.value.as_ref().and(source.key.as_ref()).map_or(0, |it| it.part_count());
        let known = self.space.area(Area::KeyInRows);
        let stored = if parts > 0 { known.get(cx.state)?.unwrap_or_default() } else { Vec::new() };
        let was_in_rows: Vec<_> = (0..parts).map(|part| stored.get(part) == Some(&1)).collect();
        let mut reader = Reader {
            source,
            spelling: cx.setup.plan.keys.spelling,
            needs_time: self.needs_time,
            now: cx.now,
            highest: cx.clocks.highest(partition),
            is_in_rows: was_in_rows.clone(),
            ambiguous_times: 0,
            row_key: None,
            vacated: None,
        };
        // Most batches keep their bytes, and are stamped in place and passed on whole.
        let mut copying = source.key.is_some() || source.value.is_some();
        let key_of_changes = source.key.as_ref().filter(|_| source.table && source.value.is_some());
        let (rows, (end, closing_time)) = (input.len(), self.limits(source));
        let is_over = |highest: Time| closing_time.is_some_and(|closing| highest >= closing);
        for index in 0..rows {
            let mut row = input.row(index);
            let is_redriven = row.stamp.origin.is_some_and(|origin| origin.is_redriven);
            if is_over(reader.highest) && !is_redriven {
                if !std::mem::replace(&mut copying, true) {
                    cx.given = input.rows().take(index).collect();
                }
                cx.skip(Skip::PastEnd, 1);
                continue;
            }
            if let Some(field) = key_of_changes {
                let key = (field, reader.spelling);
                reader.row_key = RowKey::of(&row, key, self.space, cx.topics, cx.state)?;
                if let Some(reason) = reader.reason_to_skip(&row) {
                    cx.skip(reason, 1);
                    continue;
                }
            }
            let length = row.value.map(<[u8]>::len);
            let key = reader.read(&mut row);
            if !copying
                && (key.is_err() || row.stamp.time >= end || row.value.map(<[u8]>::len) != length)
            {
                (copying, cx.given) = (true, input.rows().take(index).collect());
            }
            let key = match key {
                Ok(key) => key,
                Err(reason) => {
                    cx.fail(index, &input.row(index), reason);
                    continue;
                }
            };
            let clock = reader.highest - source.grace;
            row.stamp.clock = if is_redriven { watermark } else { clock };
            row.stamp.watermark = watermark;
            watermark = watermark.max(clock.min(others));
            if row.stamp.time >= end {
                reader.vacated = None;
                cx.skip(Skip::PastEnd, 1);
            } else if copying {
                if let Some(vacated) = reader.vacated.take() {
                    cx.given.push(Row { key: Some(&vacated), value: None, ..row });
                }
                let row = Row { key: key.as_deref(), ..row };
                reader.row_key.iter().try_for_each(|known| known.follow(&row, cx.state))?;
                cx.given.push(row);
            } else {
                // A stamp is large, and this is all of it that has changed.
                let Stamp { time, nanos, clock, watermark, origin, .. } = row.stamp;
                let stamp = &mut input.stamps[index];
                (stamp.time, stamp.nanos, stamp.clock, stamp.watermark) =
                    (time, nanos, clock, watermark);
                if let (Some(stored), Some(origin)) = (&mut stamp.origin, origin) {
                    stored.written_at = origin.written_at;
                }
            }
        }
        if cx.failures.len() < rows {
            let highest = if is_over(reader.highest) { Time::END } else { reader.highest };
            cx.clocks.observe(partition, highest, cx.now);
        }
        if reader.is_in_rows != was_in_rows {
            cx.state
                .put(&known, &reader.is_in_rows.into_iter().map(u8::from).collect::<Vec<_>>())?;
        }
        cx.step.ambiguous_times += reader.ambiguous_times;
        Ok(if copying { rows } else { cx.pass_on(input) })
    }

    fn outgoing(&self, _: Progress, cx: &Context<'_>) -> Progress {
        cx.clocks.progress()
    }
}
