//! Applies Debezium's change events to a table. Two kinds say less than a table needs:
//!
//! - An update leaves out a large value that it did not touch. That comes from the row as it was.
//! - A truncate names no rows. Every task gets it, and deletes those of its own that came before.
//!
//! Events of one row, and a truncate, may be in different partitions, and so arrive in any order.

use brooklet_formats::debezium::{Change, is_unavailable, may_hide, placeholder};
use brooklet_json::Json;
use brooklet_plan::definition::Source;
use brooklet_record::batch::{Batch, Origin, Row, Stamp};
use brooklet_record::limits::KEY_BYTES;
use brooklet_record::text::quote;
use brooklet_record::wire::Malformed;

use super::known_rows::{KnownRow, Place, Sweep};
use crate::operators::{Context, Operator, Stop};
use crate::state::space::{Area, Space};
use crate::{Progress, Skip};

const NO_DOCUMENT: &str = "the event has no row in \"after\"; for MongoDB, set the connector's \
    capture.mode to change_streams_update_full";

type Columns<'a> = Vec<(Json<'a>, Json<'a>)>;

fn columns_of(row: &[u8]) -> Columns<'_> {
    Json::parse(row).and_then(Json::members).unwrap_or_default()
}

fn object_of<'a>(members: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Vec<u8> {
    let members = Vec::from_iter(members.map(|(name, value)| [name, value].join(&b':')));
    [&b"{"[..], &members.join(&b','), b"}"].concat()
}

/// Why a row with a placeholder is no row, if it has one.
fn incompleteness(row: &[u8], cause: &str) -> Option<String> {
    let (column, _) = columns_of(row).into_iter().find(|(_, value)| is_unavailable(*value))?;
    Some(format!(
        "Debezium left out the large value of the column {}, {cause}; with REPLICA IDENTITY FULL on \
         the database's table, every change has it",
        quote(&column.text().unwrap_or_default())
    ))
}

/// Refuses what is no event, and what only a table could make rows of.
pub(super) fn check(source: &Source, row: &mut Row<'_>) -> Result<(), String> {
    match row.value.map(Change::of).transpose()? {
        Some(Change::Truncate) if source.table => row.key = None,
        _ if source.table => {}
        Some(Change::Truncate) => {
            return Err("it is a truncate, which a stream has no record for; with table = true \
                        it deletes every row"
                .into());
        }
        Some(Change::Row(None)) => return Err(NO_DOCUMENT.into()),
        Some(Change::Row(Some(after))) => {
            let cause = "which only a source with table = true remembers";
            return incompleteness(after.raw(), cause).map_or(Ok(()), Err);
        }
        Some(Change::Delete) | None => {}
    }
    Ok(())
}

pub(crate) struct ApplyEvents {
    pub(crate) space: Space,
    pub(crate) source: usize,
}

impl ApplyEvents {
    fn has_own_key(&self, cx: &Context<'_>) -> bool {
        cx.setup.plan.pipeline.sources[self.source].key.is_some()
    }

    /// Passes `event` on with `after` as its row. A later node that keys it needs the envelope.
    fn give(&self, event: Row<'_>, after: Option<&[u8]>, cx: &mut Context<'_>) {
        let envelope = event.value.filter(|_| self.has_own_key(cx)).map(|envelope| {
            let members = columns_of(envelope).into_iter().map(|(name, value)| match name.raw() {
                b"\"after\"" => (name.raw(), after.unwrap_or(b"null")),
                name => (name, value.raw()),
            });
            object_of(members)
        });
        cx.given.push(Row { value: envelope.as_deref().or(after), ..event });
    }

    /// Gives the reason why it fails, if it does.
    fn take(&self, mut event: Row<'_>, cx: &mut Context<'_>) -> Result<Option<String>, Stop> {
        let change = match event.value.map_or(Ok(Change::Delete), Change::of) {
            Ok(change) => change,
            Err(reason) => return Ok(Some(reason)),
        };
        let mut place = Place::of(&event, cx.topics);
        let after = match change {
            Change::Truncate => return self.truncate(&event, place, cx).map(|()| None),
            Change::Row(after) => after.map(Json::raw),
            Change::Delete => None,
        };
        if let Some(truncate) = place.last_truncate(self.space, cx.state)?
            && !place.follows(&truncate).ok_or_else(|| unorderable(&event, cx))?
        {
            cx.skip(Skip::OlderRow, 1);
            return Ok(None);
        }
        let Some(key) = event.key.filter(|key| key.len() <= KEY_BYTES.get()) else {
            return self.take_unkeyed(event, after, cx);
        };
        let entry = self.space.area(Area::KnownRow).raw(key);
        let stored = entry.get(cx.state)?;
        let known = stored.as_deref().map(|it| KnownRow::decode(it, cx.topics)).transpose()?;
        if let Some(known) = &known {
            if place.follows(&known.place) == Some(false) {
                return self.take_older(event, (place, after), known, cx).map(|()| None);
            }
            place.outrank(&known.place, &mut event.stamp);
        }
        let Some(after) = after else {
            cx.state.delete(&entry)?;
            self.give(event, None, cx);
            return Ok(matches!(change, Change::Row(_)).then(|| NO_DOCUMENT.into()));
        };
        let (row, inherited) = completed(after, known.as_ref());
        let row = row.as_deref().unwrap_or(after);
        let in_doubt = known.as_ref().and_then(|it| with_doubts(event.value?, row, it.row.value?));
        let row = in_doubt.as_deref().unwrap_or(row);
        let kept = Row { value: Some(row), headers: &[], ..event };
        let cause = match in_doubt {
            Some(_) => Some("or it was set to null, which for some arrays looks the same"),
            None => {
                (!inherited.is_empty()).then_some("and no earlier change of this key has had it")
            }
        };
        let failure = cause.map(|cause| incompleteness(row, cause));
        cx.state.put(&entry, &KnownRow { place, inherited, row: kept }.encode(cx.topics))?;
        match failure.flatten() {
            None => self.give(event, Some(row), cx),
            Some(reason) => {
                // The row that it had is no longer true.
                known.iter().for_each(|_| self.give(event, None, cx));
                return Ok(Some(reason));
            }
        }
        Ok(None)
    }

    /// A table without a primary key has whole rows in its events, and nothing to keep them under.
    fn take_unkeyed(
        &self,
        event: Row<'_>,
        after: Option<&[u8]>,
        cx: &mut Context<'_>,
    ) -> Result<Option<String>, Stop> {
        let failure = after.and_then(|row| incompleteness(row, "and the event has no key"));
        if failure.is_none() {
            if self.has_own_key(cx) {
                cx.state.put(&self.space.area(Area::Truncate), &[])?;
            }
            self.give(event, after, cx);
        }
        Ok(failure)
    }

    /// It changes nothing, unless it has a value that the later changes left out.
    fn take_older(
        &self,
        event: Row<'_>,
        (place, after): (Place, Option<&[u8]>),
        known: &KnownRow<'_>,
        cx: &mut Context<'_>,
    ) -> Result<(), Stop> {
        let (given, mut inherited) =
            (columns_of(after.unwrap_or_default()), known.inherited.clone());
        let columns = columns_of(known.row.value.unwrap_or_default());
        let row = object_of(columns.into_iter().map(|(name, value)| {
            let offered = given.iter().find(|it| it.0.raw() == name.raw() && !is_unavailable(it.1));
            match offered.zip(inherited.iter_mut().find(|(column, _)| *column == name.raw())) {
                Some(((_, newer), (_, from)))
                    if from.is_none_or(|it| place.follows(&it) != Some(false)) =>
                {
                    *from = Some(place);
                    (name.raw(), newer.raw())
                }
                _ => (name.raw(), value.raw()),
            }
        }));
        let is_complete = inherited.iter().all(|(_, from)| from.is_some());
        if inherited != known.inherited {
            let entry = self.space.area(Area::KnownRow).raw(event.key.unwrap_or_default());
            let kept = Row { value: Some(&row), ..known.row };
            cx.state.put(&entry, &KnownRow { inherited, row: kept, ..*known }.encode(cx.topics))?;
            if is_complete {
                self.give(Row { stamp: known.stamp_at(&event.stamp), ..event }, Some(&row), cx);
                return Ok(());
            }
        }
        cx.skip(Skip::OlderRow, 1);
        Ok(())
    }

    fn truncate(&self, event: &Row<'_>, place: Place, cx: &mut Context<'_>) -> Result<(), Stop> {
        if cx.state.get(&self.space.area(Area::Truncate))?.is_some() {
            return Err(halt(
                event,
                "it is a truncate, and earlier events had no key by which to find their rows; name \
                 the key in the connector's message.key.columns",
                cx,
            ));
        }
        if place
            .last_truncate(self.space, cx.state)?
            .is_none_or(|it| place.follows(&it) != Some(false))
        {
            place.note_truncate(self.space, cx.state)?;
        }
        Ok(Sweep { truncate: place, next: Vec::new() }.save(self.space, cx.state)?)
    }
}

/// A column's name, and the event that its value came from.
type Inherited<'a> = (&'a [u8], Option<Place>);

/// The row with what `known` has for its placeholders, unless it has none; and those columns.
fn completed<'a>(
    after: &'a [u8],
    known: Option<&KnownRow<'_>>,
) -> (Option<Vec<u8>>, Vec<Inherited<'a>>) {
    let (columns, mut inherited) = (columns_of(after), Vec::new());
    if !columns.iter().any(|(_, value)| is_unavailable(*value)) {
        return (None, inherited);
    }
    let earlier = columns_of(known.and_then(|known| known.row.value).unwrap_or_default());
    let row = object_of(columns.into_iter().map(|(name, mut value)| {
        if is_unavailable(value) {
            let had = earlier.iter().find(|(column, _)| column.raw() == name.raw());
            inherited.push((name.raw(), had.and(known).and_then(|it| it.source_of(name.raw()))));
            value = had.map_or(value, |(_, value)| *value);
        }
        (name.raw(), value.raw())
    }));
    (Some(row), inherited)
}

/// The row with a placeholder for each null that may be a large array, if it has such a null.
fn with_doubts(event: &[u8], row: &[u8], earlier_row: &[u8]) -> Option<Vec<u8>> {
    let columns = columns_of(row);
    columns.iter().find(|(_, value)| value.is_null())?;
    let (earlier, placeholder) = (columns_of(earlier_row), placeholder());
    let is_in_doubt = |(name, value): &(Json<'_>, Json<'_>)| {
        let had = || earlier.iter().find(|(column, _)| column.raw() == name.raw());
        value.is_null()
            && had().is_some_and(|(_, had)| {
                had.raw() == placeholder.as_bytes() || may_hide(event, *had, earlier_row)
            })
    };
    let cell = |column| if is_in_doubt(column) { placeholder.as_bytes() } else { column.1.raw() };
    let cells = columns.iter().map(|column| (column.0.raw(), cell(column)));
    columns.iter().any(is_in_doubt).then(|| object_of(cells))
}

fn halt(row: &Row<'_>, cause: &str, cx: &Context<'_>) -> Stop {
    let at = row.stamp.origin.map(|at| {
        format!(" ({}, partition {}, offset {})", cx.topics.name(at.topic), at.partition, at.offset)
    });
    Stop::Halt(format!(
        "source {:?} cannot apply an event{}: {cause}. Then have the connector take a new snapshot, \
         and deploy with --reset and a \"start\" after the truncate",
        cx.node.step,
        at.unwrap_or_default()
    ))
}

fn unorderable(row: &Row<'_>, cx: &Context<'_>) -> Stop {
    let cause = "nothing tells whether it came before or after the truncate in another partition; \
                 keep \"ts_ms\" and \"source\" in the events";
    halt(row, cause, cx)
}

impl Operator for ApplyEvents {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        for (index, event) in input.rows().enumerate() {
            if let Some(reason) = self.take(event, cx)? {
                cx.fail(index, &event, reason);
            }
            // A truncate's deletes come before the next event.
            if cx.is_full() || (event.key.is_none() && Sweep::load(self.space, cx.state)?.is_some())
            {
                return Ok(index + 1);
            }
        }
        Ok(input.len())
    }

    fn advance(&mut self, progress: Progress, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let Some(Sweep { truncate, next }) = Sweep::load(self.space, cx.state)? else {
            return Ok(0);
        };
        let (rows, limit) = (self.space.area(Area::KnownRow), cx.limit.min(1024));
        let (mut found, mut rest) = (Vec::new(), None);
        rows.scan(cx.state, &next, |key, entry| {
            if found.len() == limit {
                rest = Some(key.0.to_vec());
                return Ok(false);
            }
            let KnownRow { place, row, .. } = KnownRow::decode(entry, cx.topics)?;
            found.push((key.0.to_vec(), place, row.stamp));
            Ok::<_, Malformed>(true)
        })?;
        for (key, place, stamp) in found.iter().filter(|it| it.1.is_of_topic(&truncate)) {
            let row = Row { key: Some(key), stamp: *stamp, ..Row::default() };
            if truncate.follows(place).ok_or_else(|| unorderable(&row, cx))? {
                cx.state.delete(&rows.clone().raw(key))?;
                let released =
                    Stamp::released(place.time().max(truncate.time()), progress.watermark);
                let origin = stamp.origin.map(|it| Origin { is_redriven: false, ..it });
                cx.given
                    .push(Row { stamp: Stamp { origin, nanos: stamp.nanos, ..released }, ..row });
            }
        }
        match rest {
            Some(next) => Sweep { truncate, next }.save(self.space, cx.state)?,
            None => Sweep::end(self.space, cx.state)?,
        }
        Ok(found.len().max(1))
    }
}
