//! The schemas that records have named, and the thread that asks for the others.
//!
//! A known id is never asked for again. An unknown one is after a second, for it may have been
//! registered since. Only a few ids a second may turn out unknown. Beyond that the versions of the
//! topic's subject are listed, which costs one request however many ids wait, and those that are not
//! among them count as unknown. So garbage neither floods the registry nor holds a pipeline up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use brooklet_formats::{Found, Schema, SchemaId, Schemas, Wanted};
use brooklet_kafka::lock;

use crate::Error;
use crate::api::{Api, subject_path};

const KEPT_SCHEMAS: usize = 10_000;
/// Of ids that wait, and of those that are unknown.
const KEPT_IDS: usize = 100_000;
const MISSES_AT_ONCE: f64 = 50.0;
const MISSES_A_SECOND: f64 = 5.0;
const LISTED_VERSIONS: usize = 100;
/// From when a record is first told so.
const UNKNOWN_FOR: Duration = Duration::from_secs(1);
/// An answer or a question that nobody has come back for is dropped after this long.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(20);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// After a failure or a listing, whatever is asked next.
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(crate) struct Cache {
    api: Arc<Api>,
    own: Weak<Cache>,
    state: Mutex<State>,
    answered: Condvar,
}

#[derive(Debug)]
struct State {
    known: BTreeMap<SchemaId, Arc<Schema>>,
    /// With the reason, and until when that holds.
    unknown: BTreeMap<SchemaId, (Arc<str>, Instant)>,
    questions: BTreeMap<SchemaId, Question>,
    /// The ids of each version of the subjects that have been listed.
    listed: BTreeMap<(String, i64), Vec<SchemaId>>,
    /// How many more ids may turn out unknown, as of when.
    misses_left: (f64, Instant),
    has_thread: bool,
}

#[derive(Debug)]
struct Question {
    subject: String,
    times_wanted: u64,
    last_wanted: Instant,
    /// It is among a subject's versions, so it is sure to be there.
    is_listed: bool,
    /// Why asking failed, and when.
    trouble: Option<(String, Instant)>,
}

enum Chore {
    Ask(SchemaId),
    List(BTreeMap<String, Vec<SchemaId>>),
    Pause,
}

impl Cache {
    pub(crate) fn new(api: Arc<Api>) -> Arc<Cache> {
        let (known, unknown, questions, listed, has_thread) = Default::default();
        let misses_left = (MISSES_AT_ONCE, Instant::now());
        let state =
            Mutex::new(State { known, unknown, questions, listed, misses_left, has_thread });
        Arc::new_cyclic(|own| Cache { api, own: own.clone(), state, answered: Condvar::new() })
    }

    fn answer_questions(&self) {
        loop {
            let chore = lock(&self.state).next_chore();
            let goes_on_at_once = match chore {
                None => return,
                Some(Chore::Ask(id)) => self.ask(id),
                Some(Chore::List(subjects)) => {
                    subjects.iter().for_each(|(subject, ids)| self.list(subject, ids));
                    false
                }
                Some(Chore::Pause) => false,
            };
            self.answered.notify_all();
            if !goes_on_at_once {
                thread::sleep(PAUSE);
            }
        }
    }

    /// Returns whether the registry answered.
    fn ask(&self, id: SchemaId) -> bool {
        let text = self.api.by_id(id).and_then(|it| it.map(|it| self.api.whole(it)).transpose());
        let schema = text.and_then(|text| Ok(text.as_ref().map(Schema::compile).transpose()?));
        let mut state = lock(&self.state);
        let reason = match schema {
            Ok(Some(schema)) => {
                if state.known.len() >= KEPT_SCHEMAS {
                    state.known.pop_first();
                }
                state.known.insert(id, Arc::new(schema));
                state.questions.remove(&id);
                return true;
            }
            Ok(None) => "the schema registry has no such schema".into(),
            Err(Error::Refused(problem)) => format!("that cannot be used: {problem}"),
            Err(Error::Unavailable(cause)) => {
                state.note_trouble(&[id], &cause);
                return false;
            }
        };
        state.misses_left.0 -= 1.0;
        state.note_unknown(id, reason.into());
        true
    }

    fn list(&self, subject: &str, waiting: &[SchemaId]) {
        let listed = match self.ids_of(subject) {
            Ok(listed) => listed,
            Err(error) => return lock(&self.state).note_trouble(waiting, &error.to_string()),
        };
        let reason = Arc::<str>::from(format!(
            "the subject {subject:?} has no such schema; so many ids were unknown that the registry \
             was asked no further"
        ));
        let mut state = lock(&self.state);
        for id in waiting {
            match state.questions.get_mut(id).filter(|_| listed.contains(id)) {
                Some(question) => question.is_listed = true,
                None => state.note_unknown(*id, reason.clone()),
            }
        }
    }

    fn ids_of(&self, subject: &str) -> Result<BTreeSet<SchemaId>, Error> {
        let versions =
            self.api.call::<Vec<i64>>(&format!("{}/versions", subject_path(subject)), None)?;
        let mut ids = BTreeSet::new();
        for version in versions.unwrap_or_default().into_iter().rev().take(LISTED_VERSIONS) {
            let name = (subject.to_owned(), version);
            if !lock(&self.state).listed.contains_key(&name) {
                let entry = self.api.version(subject, Some(version))?.unwrap_or_default();
                let guid = entry.guid.and_then(|guid| guid.parse().ok()).map(SchemaId::Guid);
                let own = entry.id.map(SchemaId::Number).into_iter().chain(guid).collect();
                lock(&self.state).listed.insert(name.clone(), own);
            }
            ids.extend(&lock(&self.state).listed[&name]);
        }
        Ok(ids)
    }
}

impl State {
    /// None once there is no question, and the thread ends.
    fn next_chore(&mut self) -> Option<Chore> {
        let now = Instant::now();
        self.questions.retain(|_, question| now < question.last_wanted + FORGOTTEN_AFTER);
        self.unknown.retain(|_, (_, until)| now < *until + FORGOTTEN_AFTER);
        self.has_thread = !self.questions.is_empty();
        let (left, since) = self.misses_left;
        let left = MISSES_AT_ONCE.min(left + MISSES_A_SECOND * (now - since).as_secs_f64());
        self.misses_left = (left, now);
        let due = self.questions.iter().filter(|(_, question)| {
            question.trouble.as_ref().is_none_or(|(_, at)| now >= *at + RETRY_AFTER)
                && (question.is_listed || left >= 1.0)
        });
        // A true id comes with many records, and garbage with one each.
        let rank = |(id, it): &(&SchemaId, &Question)| {
            let tried_at = std::cmp::Reverse(it.trouble.as_ref().map(|(_, at)| *at));
            (it.is_listed, !self.unknown.contains_key(id), tried_at, it.times_wanted)
        };
        if let Some((id, _)) = due.max_by_key(rank) {
            return Some(Chore::Ask(*id));
        }
        // One that could not be asked for may be of any subject, and is not given up.
        let mut subjects = BTreeMap::<_, Vec<_>>::new();
        for (id, question) in self.questions.iter().filter(|(_, it)| it.trouble.is_none()) {
            subjects.entry(question.subject.clone()).or_default().push(*id);
        }
        let chore = if subjects.is_empty() { Chore::Pause } else { Chore::List(subjects) };
        self.has_thread.then_some(chore)
    }

    fn note_unknown(&mut self, id: SchemaId, reason: Arc<str>) {
        if self.unknown.len() >= KEPT_IDS {
            self.unknown.pop_first();
        }
        self.questions.remove(&id);
        self.unknown.insert(id, (reason, Instant::now() + FORGOTTEN_AFTER));
    }

    /// It is noted for the most wanted of `ids`. The others may be garbage, for a listing to settle.
    fn note_trouble(&mut self, ids: &[SchemaId], cause: &str) {
        let most_wanted =
            ids.iter().max_by_key(|id| self.questions.get(id).map(|it| it.times_wanted));
        let Some((id, question)) =
            most_wanted.and_then(|id| Some((id, self.questions.get_mut(id)?)))
        else {
            return;
        };
        if question.trouble.replace((cause.into(), Instant::now())).is_none() {
            tracing::warn!("schema {id} is needed, and {cause}");
        }
    }
}

impl Schemas for Cache {
    fn find(&self, Wanted { id, subject }: &Wanted) -> Found {
        let (mut state, now) = (lock(&self.state), Instant::now());
        if let Some(schema) = state.known.get(id) {
            return Found::Known(schema.clone());
        }
        if let Some((reason, until)) = state.unknown.get_mut(id).filter(|(_, until)| now < *until) {
            *until = (now + UNKNOWN_FOR).min(*until);
            return Found::Unknown(reason.to_string());
        }
        if state.questions.len() < KEPT_IDS || state.questions.contains_key(id) {
            let question = state.questions.entry(*id).or_insert_with(|| Question {
                subject: subject.clone(),
                times_wanted: 0,
                last_wanted: now,
                is_listed: false,
                trouble: None,
            });
            (question.times_wanted, question.last_wanted) = (question.times_wanted + 1, now);
        }
        if let Some(cache) = self.own.upgrade().filter(|_| !state.has_thread) {
            // Schemas are compiled there, by parsers that call themselves.
            let thread = thread::Builder::new().name("schema registry".into()).stack_size(16 << 20);
            state.has_thread = thread.spawn(move || cache.answer_questions()).is_ok();
        }
        Found::Pending
    }

    fn trouble(&self, Wanted { id, .. }: &Wanted) -> Option<String> {
        let state = lock(&self.state);
        let (cause, _) = state.questions.get(id)?.trouble.as_ref()?;
        Some(format!("schema {id} is needed, and {cause}"))
    }

    fn wait_for(&self, wanted: &Wanted) -> Result<(), String> {
        while let Found::Pending = self.find(wanted) {
            self.trouble(wanted).map_or(Ok(()), Err)?;
            let waited = self.answered.wait_timeout(lock(&self.state), PAUSE);
            drop(waited.unwrap_or_else(PoisonError::into_inner));
        }
        Ok(())
    }
}
