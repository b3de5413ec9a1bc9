//! What is remembered of a table of Debezium's: its rows, its truncates, and the order of both.

use brooklet_formats::debezium::position_of;
use brooklet_record::batch::codec::{decode_row, encode_row};
use brooklet_record::batch::{Origin, Row, Stamp, Topics};
use brooklet_record::partitioner::murmur2;
use brooklet_record::time::Time;
use brooklet_record::wire::{Malformed, Reader, Write, sortable};

use crate::state::space::{Area, Space, StateKey};
use crate::state::{State, StateError};

/// Where an event stands among the others.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Place {
    /// As the connector tells it. A tombstone has none.
    position: Option<(i64, i64)>,
    time: (Time, u32),
    /// A hash of its topic's name, and its number.
    partition: (u32, u32),
    offset: i64,
    is_redriven: bool,
}

impl Place {
    pub(super) fn of(event: &Row<'_>, topics: &Topics) -> Place {
        let Stamp { time, nanos, origin, .. } = event.stamp;
        let partition = |at: Origin| (murmur2(topics.name(at.topic).as_bytes()), at.partition);
        Place {
            position: event.value.and_then(position_of),
            time: (time, nanos),
            partition: origin.map(partition).unwrap_or_default(),
            offset: origin.map_or(0, |at| at.offset),
            is_redriven: origin.is_some_and(|at| at.is_redriven),
        }
    }

    pub(super) fn time(&self) -> Time {
        self.time.0
    }

    pub(super) fn is_of_topic(&self, other: &Place) -> bool {
        self.partition.0 == other.partition.0
    }

    /// Whether it happened after one that arrived before it. None if nothing tells.
    pub(super) fn follows(&self, arrived: &Place) -> Option<bool> {
        if self.partition == arrived.partition {
            // Arrival says more than offsets, which begin again when a topic is made anew.
            return Some(!self.is_redriven || self.offset >= arrived.offset);
        }
        let positions = self.position.zip(arrived.position);
        let by_position =
            positions.map_or(std::cmp::Ordering::Equal, |(own, other)| own.cmp(&other));
        let order = by_position.then(self.time.cmp(&arrived.time));
        order.is_ne().then(|| order.is_gt())
    }

    /// Between partitions, later nodes go by time. So it must be later than what it replaces.
    pub(super) fn outrank(&mut self, earlier: &Place, stamp: &mut Stamp) {
        let (time, nanos) = earlier.time;
        let has_moved = self.partition != earlier.partition;
        self.time = self.time.max((time, nanos.saturating_add(has_moved.into())));
        if has_moved {
            (stamp.time, stamp.nanos) = self.time;
        }
    }

    fn truncate_entry(&self, space: Space) -> StateKey {
        space.area(Area::Truncate).raw(&self.partition.0.to_be_bytes())
    }

    /// Of its topic.
    pub(super) fn last_truncate(
        &self,
        space: Space,
        state: &mut dyn State,
    ) -> Result<Option<Place>, StateError> {
        let stored = state.get(&self.truncate_entry(space))?;
        Ok(stored.map(|bytes| Place::read(&mut Reader(bytes))).transpose()?)
    }

    pub(super) fn note_truncate(
        &self,
        space: Space,
        state: &mut dyn State,
    ) -> Result<(), StateError> {
        let mut bytes = Vec::new();
        self.write(&mut bytes);
        state.put(&self.truncate_entry(space), &bytes)
    }

    /// It begins with the position, so that a move keeps the latest of several tasks' truncates.
    fn write(&self, out: &mut Vec<u8>) {
        out.push(self.position.is_some().into());
        self.position.iter().for_each(|it| out.extend([it.0, it.1].map(sortable).concat()));
        [self.time.0.0, self.offset].into_iter().for_each(|number| out.signed(number));
        let numbers = [self.time.1, self.partition.0, self.partition.1, self.is_redriven.into()];
        numbers.into_iter().for_each(|number| out.unsigned(number.into()));
    }

    fn read(input: &mut Reader<'_>) -> Result<Place, Malformed> {
        let position = match input.byte()? {
            0 => None,
            _ => Some((input.sortable()?, input.sortable()?)),
        };
        let (time, offset) = (Time(input.signed()?), input.signed()?);
        let (time, partition) = ((time, input.number()?), (input.number()?, input.number()?));
        Ok(Place { position, time, partition, offset, is_redriven: input.unsigned()? > 0 })
    }
}

/// The latest row of a Kafka key.
pub(super) struct KnownRow<'a> {
    pub(super) place: Place,
    /// The columns that its event left out, each with the change that it has the value from.
    pub(super) inherited: Vec<(&'a [u8], Option<Place>)>,
    pub(super) row: Row<'a>,
}

impl<'a> KnownRow<'a> {
    /// The change that gave a column its value. None if it has none yet.
    pub(super) fn source_of(&self, column: &[u8]) -> Option<Place> {
        let inherited = self.inherited.iter().find(|(name, _)| *name == column);
        inherited.map_or(Some(self.place), |(_, from)| *from)
    }

    /// For giving the row again, in the place of the record that is being handled.
    pub(super) fn stamp_at(&self, handled: &Stamp) -> Stamp {
        let origin = self.row.stamp.origin.map(|at| Origin { is_redriven: false, ..at });
        Stamp { time: self.place.time.0, nanos: self.place.time.1, origin, ..*handled }
    }

    pub(super) fn encode(&self, topics: &Topics) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.place.write(&mut bytes);
        for (column, from) in &self.inherited {
            bytes.bytes(Some(column));
            bytes.push(from.is_some().into());
            from.iter().for_each(|from| from.write(&mut bytes));
        }
        bytes.bytes(None);
        bytes.extend(encode_row(&Row { key: None, ..self.row }, topics));
        bytes
    }

    pub(super) fn decode(bytes: &'a [u8], topics: &mut Topics) -> Result<KnownRow<'a>, Malformed> {
        let (mut input, mut inherited) = (Reader(bytes), Vec::new());
        let place = Place::read(&mut input)?;
        while let Some(column) = input.bytes()? {
            inherited
                .push((column, (input.byte()? > 0).then(|| Place::read(&mut input)).transpose()?));
        }
        Ok(KnownRow { place, inherited, row: decode_row(input.0, topics)? })
    }
}

/// A truncate that is being applied, and the key from which rows have yet to be looked at.
pub(super) struct Sweep {
    pub(super) truncate: Place,
    pub(super) next: Vec<u8>,
}

impl Sweep {
    pub(super) fn load(space: Space, state: &mut dyn State) -> Result<Option<Sweep>, StateError> {
        let Some(mut input) = state.get(&space.area(Area::Sweep))?.map(Reader) else {
            return Ok(None);
        };
        Ok(Some(Sweep { truncate: Place::read(&mut input)?, next: input.0.into() }))
    }

    pub(super) fn save(&self, space: Space, state: &mut dyn State) -> Result<(), StateError> {
        let mut bytes = Vec::new();
        self.truncate.write(&mut bytes);
        bytes.extend(&self.next);
        state.put(&space.area(Area::Sweep), &bytes)
    }

    pub(super) fn end(space: Space, state: &mut dyn State) -> Result<(), StateError> {
        state.delete(&space.area(Area::Sweep))
    }
}
