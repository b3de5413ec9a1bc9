//! Records as bytes, for repartition messages and for records held in state.
//!
//! Each row is a flags byte, its times as differences, its optional origin and window, and its
//! cells. A topic is named only where it differs from the row before. What few rows have follows a
//! second flags byte.

use std::num::NonZeroU32;

use super::{Batch, Origin, Row, Stamp, TopicId, Topics, WindowStamp, headers};
use crate::time::Time;
use crate::wire::{Malformed, Reader, Write};

const HAS_ORIGIN: u8 = 1;
const NAMES_TOPIC: u8 = 2;
const HAS_WINDOW: u8 = 4;
const IS_FINAL: u8 = 8;
const IS_RETRACTED: u8 = 16;
const IS_SESSION: u8 = 32;
const HAS_RARE_FLAGS: u8 = 64;

const HAS_NANOS: u8 = 1;
const HAS_WRITTEN_AT: u8 = 2;
const HAS_ROW_ID: u8 = 4;
const IS_REDRIVEN: u8 = 8;
const IS_SUPERSEDED: u8 = 16;

#[inline(always)]
fn rare_flags(stamp: &Stamp) -> u8 {
    let flag = |flag: u8, is_set: bool| flag * u8::from(is_set);
    let of_origin = |origin: Origin| {
        // A record without a clock has yet to pass its source, and so to be given its own time.
        let matters = origin.written_at < stamp.time || stamp.clock == Time::NONE;
        flag(HAS_WRITTEN_AT, matters && origin.written_at != Time::NONE)
            | flag(HAS_ROW_ID, origin.row_id.is_some())
            | flag(IS_REDRIVEN, origin.is_redriven)
    };
    flag(HAS_NANOS, stamp.nanos > 0)
        | flag(IS_SUPERSEDED, stamp.is_superseded)
        | stamp.origin.map_or(0, of_origin)
}

fn write_rare(out: &mut Vec<u8>, flags: u8, stamp: &Stamp) {
    out.push(flags);
    if flags & HAS_NANOS != 0 {
        out.unsigned(stamp.nanos.into());
    }
    if let Some(origin) = stamp.origin {
        if flags & HAS_WRITTEN_AT != 0 {
            out.time(origin.written_at, stamp.time);
        }
        origin.row_id.into_iter().for_each(|id| out.unsigned(id.get().into()));
    }
}

fn read_rare(input: &mut Reader<'_>, stamp: &mut Stamp) -> Result<(), Malformed> {
    let flags = input.byte()?;
    let has = |flag| flags & flag != 0;
    stamp.is_superseded = has(IS_SUPERSEDED);
    if has(HAS_NANOS) {
        stamp.nanos = input.number()?;
    }
    if let Some(origin) = &mut stamp.origin {
        origin.is_redriven = has(IS_REDRIVEN);
        if has(HAS_WRITTEN_AT) {
            origin.written_at = input.time(stamp.time)?;
        }
        if has(HAS_ROW_ID) {
            origin.row_id = NonZeroU32::new(input.number()?);
        }
    }
    Ok(())
}

/// What the previous row established. One cursor writes, or reads, one byte string.
#[derive(Clone)]
pub struct Cursor {
    time: Time,
    topic: Option<TopicId>,
}

impl Cursor {
    pub fn at_start() -> Cursor {
        Cursor { time: Time(0), topic: None }
    }

    pub fn write(&mut self, out: &mut Vec<u8>, row: &Row<'_>, topics: &Topics) {
        let Stamp { time, clock, watermark, origin, window, order, side, retracted, .. } =
            row.stamp;
        let new_topic = origin.map(|origin| origin.topic).filter(|id| self.topic != Some(*id));
        let rare = rare_flags(&row.stamp);
        let flags = [
            (HAS_ORIGIN, origin.is_some()),
            (NAMES_TOPIC, new_topic.is_some()),
            (HAS_WINDOW, window.is_some()),
            (IS_FINAL, window.is_some_and(|window| window.is_final)),
            (IS_RETRACTED, retracted),
            (IS_SESSION, row.stamp.is_session),
            (HAS_RARE_FLAGS, rare != 0),
        ];
        out.push(flags.iter().filter(|(_, set)| *set).map(|(flag, _)| flag).sum());
        out.time(time, self.time);
        out.time(clock, time);
        out.time(watermark, clock);
        out.unsigned(order.into());
        out.unsigned(side.into());
        if let Some(topic) = new_topic {
            out.bytes(Some(topics.name(topic).as_bytes()));
            self.topic = Some(topic);
        }
        if let Some(origin) = origin {
            out.unsigned(origin.source.into());
            out.unsigned(origin.partition.into());
            out.signed(origin.offset);
        }
        if let Some(window) = window {
            out.time(window.start, time);
            out.time(window.end, time);
        }
        if rare != 0 {
            write_rare(out, rare, &row.stamp);
        }
        for cell in [row.key, row.value, row.partner, Some(row.headers)] {
            out.bytes(cell);
        }
        self.time = time;
    }

    #[inline(always)]
    pub fn read<'a>(
        &mut self,
        input: &mut Reader<'a>,
        topics: &mut Topics,
    ) -> Result<Row<'a>, Malformed> {
        let flags = input.byte()?;
        let has = |flag| flags & flag != 0;
        let time = input.time(self.time)?;
        let clock = input.time(time)?;
        let watermark = input.time(clock)?;
        let mut stamp = Stamp { time, clock, watermark, ..Stamp::default() };
        (stamp.order, stamp.side) = (input.number()?, input.number()?);
        (stamp.retracted, stamp.is_session) = (has(IS_RETRACTED), has(IS_SESSION));
        if has(NAMES_TOPIC) {
            self.topic =
                Some(topics.id(&String::from_utf8_lossy(input.bytes()?.unwrap_or_default())));
        }
        if has(HAS_ORIGIN) {
            let topic = self.topic.ok_or_else(|| Malformed("an origin names no topic".into()))?;
            stamp.origin =
                Some(Origin::at(input.number()?, topic, input.number()?, input.signed()?));
        }
        if has(HAS_WINDOW) {
            let (start, end) = (input.time(time)?, input.time(time)?);
            stamp.window = Some(WindowStamp { start, end, is_final: has(IS_FINAL) });
        }
        if has(HAS_RARE_FLAGS) {
            read_rare(input, &mut stamp)?;
        }
        let (key, value, partner) = (input.bytes()?, input.bytes()?, input.bytes()?);
        let headers = input.bytes()?.filter(|cell| headers::is_well_formed(cell));
        let headers =
            headers.ok_or_else(|| Malformed("a record's headers are malformed".into()))?;
        self.time = time;
        Ok(Row { key, value, partner, headers, stamp })
    }
}

pub fn encode_row(row: &Row<'_>, topics: &Topics) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(row.bytes() + 64);
    Cursor::at_start().write(&mut bytes, row, topics);
    bytes
}

pub fn decode_row<'a>(bytes: &'a [u8], topics: &mut Topics) -> Result<Row<'a>, Malformed> {
    Cursor::at_start().read(&mut Reader(bytes), topics)
}

/// Appends the rows in the rest of `input` to `batch`.
pub fn decode_rows(
    mut input: Reader<'_>,
    topics: &mut Topics,
    batch: &mut Batch,
) -> Result<(), Malformed> {
    let mut cursor = Cursor::at_start();
    batch.values.reserve(input.0.len());
    while !input.0.is_empty() {
        batch.push(cursor.read(&mut input, topics)?);
    }
    Ok(())
}
