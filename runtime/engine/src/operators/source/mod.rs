//! Gives each record of a source its payload, key, time and clock.

mod changes;
mod envelope;
mod events;
mod known_rows;
mod row_keys;
mod time;

use std::borrow::Cow;

use brooklet_formats::{Decoder, Payloads, Unread};
use brooklet_plan::definition::{self, End};
use brooklet_record::batch::{Batch, Row, Stamp};
use brooklet_record::fields::{self, Spelling};
use brooklet_record::limits::RECORD_BYTES;
use brooklet_record::time::{Span, Time};

pub(super) use self::changes::KeyChanges;
use self::envelope::{KeyFinder, unwrap};
pub(super) use self::events::ApplyEvents;
use self::time::Moment;
use super::{Context, Operator, Stop};
use crate::state::space::Space;
use crate::{Progress, Skip};

/// A piece of work ends once it has decoded this much.
const DECODED_BYTES: usize = 4 << 20;

pub(super) struct Source {
    pub(super) space: Space,
    pub(super) index: usize,
    /// Some step could find its records late, so one without a time cannot be given the present.
    pub(super) needs_time: bool,
    /// None where records are taken as they are.
    pub(super) decoder: Option<Decoder>,
}

/// Gives the time of each record of a file as its source would read it, or [`Time::NONE`].
pub(crate) fn event_times<'a>(
    source: &'a definition::Source,
    latest: &'a mut Time,
) -> impl FnMut(Row<'_>) -> Time + 'a {
    let mut decoder = Decoder::new(&source.formats, &Payloads::Json);
    move |row| {
        let Ok(mut row) = decoder.read(row, "") else { return Time::NONE };
        let own = unwrap(source, &mut row).and_then(|it| time::own_time(source, &row, it, *latest));
        let time = own.ok().flatten().map_or(Time::NONE, |reading| reading.time);
        *latest = time.max(*latest);
        time
    }
}

/// Reads the records of one batch, which are of one partition.
struct Reader<'a> {
    source: &'a definition::Source,
    spelling: Spelling,
    needs_time: bool,
    keeps_envelopes: bool,
    now: Time,
    highest: Time,
    keys: KeyFinder,
    ambiguous_times: u64,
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
        if self.source.formats.is_debezium {
            events::check(self.source, row)?;
        }
        let (as_read, envelope) = (row.value, unwrap(self.source, row)?);
        let timestamp = row.stamp.origin.map_or(Time::NONE, |origin| origin.written_at);
        let written_at = if timestamp == Time::NONE { self.now } else { timestamp.min(self.now) };
        let moment = Moment { now: self.now, written_at, latest: self.highest };
        let own = time::own_time(self.source, row, envelope, self.highest)?;
        let (reading, proven) = time::settle(self.source, own, self.needs_time, moment)?;
        let key = match &self.source.key {
            _ if self.keeps_envelopes => {
                row.value = as_read;
                row.key.map(Cow::Borrowed)
            }
            None => row.key.map(Cow::Borrowed),
            Some(field) => match self.keys.find((field, self.spelling), row, envelope) {
                Ok(key) if self.source.table => {
                    let row_id = fields::row_id(row.key, row.value);
                    row.stamp.origin.iter_mut().for_each(|origin| origin.row_id = row_id);
                    Some(key)
                }
                Ok(key) => Some(key),
                // What a null key means is for the steps to say.
                Err(lack) if lack.is_null() && !self.source.table => None,
                Err(lack) => return Err(format!("the key {lack}")),
            },
        };
        (row.stamp.time, row.stamp.nanos) = (reading.time, reading.nanos);
        row.stamp.origin.iter_mut().for_each(|origin| origin.written_at = written_at);
        self.highest = self.highest.max(proven);
        self.ambiguous_times += u64::from(reading.is_ambiguous);
        Ok(key)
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

        let mut reader = Reader {
            source,
            spelling: cx.setup.plan.keys.spelling,
            needs_time: self.needs_time,
            keeps_envelopes: source.keeps_envelopes(),
            now: cx.now,
            highest: cx.clocks.highest(partition),
            keys: KeyFinder::load(source, self.space, cx.state)?,
            ambiguous_times: 0,
        };
        // Most batches keep their bytes, and are stamped in place and passed on whole.
        let mut copying = self.decoder.is_some()
            || ((source.key.is_some() || source.value.is_some()) && !reader.keeps_envelopes);
        let topic = cx.topics.name(origin.topic).clone();
        if self.decoder.is_some() {
            cx.given = Batch::with_room(input.len(), 3 * input.bytes() / input.len());
        }
        let (mut rows, (end, closing_time)) = (input.len(), self.limits(source));
        let is_over = |highest: Time| closing_time.is_some_and(|closing| highest >= closing);
        for index in 0..input.len() {
            let mut row = input.row(index);
            let is_redriven = row.stamp.origin.is_some_and(|origin| origin.is_redriven);
            if is_over(reader.highest) && !is_redriven {
                if !std::mem::replace(&mut copying, true) {
                    cx.given = input.rows().take(index).collect();
                }
                cx.skip(Skip::PastEnd, 1);
                continue;
            }
            if let Some(decoder) = &mut self.decoder {
                // A few bytes may have grown to a great many.
                if cx.given.values.data().len() >= DECODED_BYTES {
                    rows = index;
                    break;
                }
                match decoder.read(row, &topic) {
                    Ok(decoded) => row = decoded,
                    Err(Unread::Failed(reason)) => {
                        cx.fail(index, &input.row(index), reason);
                        continue;
                    }
                    Err(Unread::Awaits(wanted)) if index == 0 => {
                        decoder.anticipate(input.rows(), &topic);
                        return Err(Stop::Wait(wanted));
                    }
                    Err(Unread::Awaits(_)) => {
                        rows = index;
                        break;
                    }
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
                cx.skip(Skip::PastEnd, 1);
            } else if copying {
                cx.given.push(Row { key: key.as_deref(), ..row });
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
        reader.keys.save(cx.state)?;
        cx.step.ambiguous_times += reader.ambiguous_times;
        Ok(if copying { rows } else { cx.pass_on(input) })
    }

    fn outgoing(&self, _: Progress, cx: &Context<'_>) -> Progress {
        cx.clocks.progress()
    }
}
