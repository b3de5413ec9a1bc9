//! Dead letters and late records, and how they are written to their topics.

use std::sync::Arc;

use brooklet_record::Record;
use brooklet_record::batch::{WindowStamp, headers};
use brooklet_record::text::shorten;
use brooklet_record::time::{Span, Time};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const PREFIX: &str = "brooklet-";
/// Comes first among our headers. All before it are the record's own, whatever their names.
const FIRST_NOTE: &[u8] = b"brooklet-step";

/// A record that was late, or that failed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rejected {
    pub step: String,
    pub function: Option<String>,
    pub reason: String,
    pub origin: Option<ReadAt>,
    /// For a late record, how far its time was behind its clock.
    pub lateness: Option<Span>,
    /// It failed under `on_error = "skip"`: it is counted, and is no dead letter.
    pub skipped: bool,
    /// As it reached the step.
    pub record: Record,
    /// The right side of a pair whose left side is the record's value.
    pub partner: Option<Vec<u8>>,
    /// None if it cannot be redriven: it was cut, or what failed was a timer or a merge.
    pub place: Option<RedrivePoint>,
    /// Its size before it was cut to fit its topic.
    pub truncated_from: Option<usize>,
    /// None outside Kafka.
    pub author: Option<RejectedBy>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReadAt {
    pub topic: Arc<str>,
    pub partition: u32,
    pub offset: i64,
}

/// Where a record failed, and what else it takes to put it back there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RedrivePoint {
    /// `STEP/ROLE`
    pub node: String,
    pub side: u16,
    pub window: Option<WindowStamp>,
    pub is_session: bool,
    pub retracted: bool,
    /// Its node noted whether it stays the latest row of its key.
    #[serde(default)]
    pub is_guarded: bool,
}

/// The task that rejected a record, and the code that it ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RejectedBy {
    pub generation: String,
    pub stage: String,
    pub task: u32,
    pub revision: u64,
    /// `NAME@VERSION`, if a function was involved.
    pub module: Option<String>,
}

fn push_note(notes: &mut Vec<u8>, name: &str, value: impl AsRef<[u8]>) {
    headers::push(notes, format!("{PREFIX}{name}").as_bytes(), Some(value.as_ref()));
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("a note is plain data")
}

/// The headers that [`Rejected::to_record`] added.
struct Notes<'a>(&'a [u8]);

impl<'a> Notes<'a> {
    fn bytes(&self, name: &str) -> Option<&'a [u8]> {
        headers::last(self.0, &format!("{PREFIX}{name}"))
    }

    fn text(&self, name: &str) -> Option<String> {
        self.bytes(name).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    fn json<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(self.bytes(name)?).ok()
    }

    fn origin(&self) -> Option<ReadAt> {
        let topic = self.text("topic")?.into();
        Some(ReadAt { topic, partition: self.json("partition")?, offset: self.json("offset")? })
    }
}

impl Rejected {
    /// As it is written to the dead-letter or late topic: its own bytes, with headers that say
    /// where it came from and why it is here. Cut, and marked so, where it would not fit.
    pub fn to_record(&self, max_bytes: usize) -> Record {
        let mut notes = self.notes(max_bytes);
        let mut record = self.record.clone();
        let mut for_redrive = Vec::new();
        if let Some(place) = &self.place {
            push_note(&mut for_redrive, "place", json(place));
        }
        if let Some(partner) = &self.partner {
            push_note(&mut for_redrive, "partner", partner);
        }
        if record.row().bytes() + notes.len() + for_redrive.len() <= max_bytes {
            notes.extend(for_redrive);
        } else {
            let size = record.row().bytes() + self.partner.as_ref().map_or(0, Vec::len);
            push_note(&mut notes, "truncated-from", size.to_string());
            cut(&mut record, max_bytes.saturating_sub(notes.len()));
        }
        record.headers.extend(notes);
        record
    }

    fn notes(&self, max_bytes: usize) -> Vec<u8> {
        let mut notes = Vec::new();
        headers::push(&mut notes, FIRST_NOTE, Some(self.step.as_bytes()));
        push_note(&mut notes, "reason", shorten(&self.reason, (max_bytes / 4).min(8 << 10)));
        if let Some(function) = &self.function {
            push_note(&mut notes, "function", function);
        }
        if let Some(ReadAt { topic, partition, offset }) = &self.origin {
            push_note(&mut notes, "topic", &**topic);
            push_note(&mut notes, "partition", partition.to_string());
            push_note(&mut notes, "offset", offset.to_string());
        }
        if let Some(time) = self.record.time.finite() {
            push_note(&mut notes, "time", time.to_string());
        }
        if let Some(author) = &self.author {
            push_note(&mut notes, "author", json(author));
        }
        notes
    }

    /// Reads what [`Self::to_record`] wrote. None if it is some other record.
    pub fn from_record(stored: &Record) -> Option<Rejected> {
        let all: Vec<_> = headers::iter(&stored.headers).collect();
        let (own, added) = all.split_at(all.iter().rposition(|(name, _)| *name == FIRST_NOTE)?);
        let [own, added] = [own, added].map(|list| {
            let mut packed = Vec::new();
            list.iter().for_each(|(name, value)| headers::push(&mut packed, name, *value));
            packed
        });
        let notes = Notes(&added);
        let place: Option<RedrivePoint> = notes.json("place");
        Some(Rejected {
            step: notes.text("step")?,
            function: notes.text("function"),
            reason: notes.text("reason")?,
            origin: notes.origin(),
            lateness: None,
            skipped: false,
            record: Record {
                key: stored.key.clone(),
                value: stored.value.clone(),
                headers: own,
                time: notes.json("time").map_or(Time::NONE, Time),
                window: place.as_ref().and_then(|place| place.window),
            },
            partner: notes.bytes("partner").map(<[u8]>::to_vec),
            place,
            truncated_from: notes.json("truncated-from"),
            author: notes.json("author"),
        })
    }
}

fn cut(record: &mut Record, room: usize) {
    if record.headers.len() > room / 4 {
        record.headers.clear();
    }
    record.key.iter_mut().for_each(|key| key.truncate(room / 4));
    let room = room - record.headers.len() - record.key.as_ref().map_or(0, Vec::len);
    record.value.iter_mut().for_each(|value| value.truncate(room));
}
