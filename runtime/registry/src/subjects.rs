//! The schemas that records are written with: a subject's latest, or a file that becomes a version.

use std::collections::BTreeMap;

use brooklet_formats::{Document, Encoding, Formats, Part, SchemaText};
use brooklet_record::text::shorten;
use serde::Deserialize;

use crate::api::{Entry, Reference, subject_path};
use crate::{Error, Registry};

#[derive(Deserialize)]
struct Verdict {
    is_compatible: bool,
    #[serde(default)]
    messages: Vec<String>,
}

#[derive(Deserialize)]
struct Registered {
    id: u32,
}

impl Registry {
    /// One version of a subject, or its latest, and its id.
    pub fn schema_of(
        &self,
        subject: &str,
        version: Option<u32>,
    ) -> Result<Option<(SchemaText, u32)>, Error> {
        let Some(entry) = self.api.version(subject, version.map(Into::into))? else {
            return Ok(None);
        };
        let id =
            entry.id.ok_or_else(|| format!("the schema registry gives no id for {subject:?}"))?;
        Ok(Some((self.api.whole(entry)?, id)))
    }

    /// Pins the subject's latest, where there is no file. A file gets its id if it has one, and is
    /// otherwise checked against the subject. Nothing is registered.
    pub fn resolve(&self, encoding: &mut Encoding, part: Part, topic: &str) -> Result<(), Error> {
        let subject = encoding.subject_for(part, topic);
        let Some(pinned) = &mut encoding.pinned else {
            let (text, id) = self.schema_of(&subject, None)?.ok_or_else(|| {
                format!(
                    "the schema registry has no subject {subject:?}; name a file to register there, \
                     with {:?}",
                    part.setting("schema")
                )
            })?;
            let pinned = encoding.pin(text, Some(id));
            return Ok(pinned.map_err(|problem| format!("the latest of {subject:?}: {problem}"))?);
        };
        // What refers to something new cannot be checked until that is registered.
        let Some(entry) = self.entry_of(&pinned.text, false)? else { return Ok(()) };
        pinned.id = self.look_up(&subject, &entry)?.and_then(|found| found.id);
        let path = format!("compatibility/{}/versions/latest?verbose=true", subject_path(&subject));
        let verdict = pinned.id.is_none().then(|| self.api.call::<Verdict>(&path, Some(&entry)));
        match verdict.transpose()?.flatten().filter(|verdict| !verdict.is_compatible) {
            None => Ok(()),
            Some(Verdict { messages, .. }) => {
                let reasons = Vec::from_iter(
                    messages.iter().take(3).map(|it| format!(": {}", shorten(it, 300))),
                );
                Err(Error::Refused(format!(
                    "it is not compatible with the subject {subject:?}, by that subject's rule{}",
                    reasons.concat().replace(char::is_control, " ")
                )))
            }
        }
    }

    /// Gives a resolved file its id, unless it has one.
    pub fn register(&self, encoding: &mut Encoding, part: Part, topic: &str) -> Result<(), Error> {
        let subject = encoding.subject_for(part, topic);
        if let Some(pinned) = encoding.pinned.as_mut().filter(|pinned| pinned.id.is_none())
            && let Some(entry) = self.entry_of(&pinned.text, true)?
        {
            pinned.id = Some(self.add_version(&subject, &entry)?);
        }
        Ok(())
    }

    /// Makes `formats` ready for writing to `topic`.
    pub fn prepare(
        registry: Option<&Registry>,
        formats: &mut Formats,
        topic: &str,
    ) -> Result<(), Error> {
        for part in Part::BOTH {
            let encoding = formats.of_mut(part);
            if encoding.format().is_framed() {
                let name = encoding.format().name();
                let registry =
                    registry.ok_or_else(|| format!("writing {name} needs a --schema-registry"))?;
                registry.resolve(encoding, part, topic)?;
                registry.register(encoding, part, topic)?;
            }
        }
        Ok(())
    }

    fn look_up(&self, subject: &str, entry: &Entry) -> Result<Option<Entry>, Error> {
        self.api.call(&subject_path(subject), Some(entry))
    }

    fn add_version(&self, subject: &str, entry: &Entry) -> Result<u32, Error> {
        match self.api.call(&format!("{}/versions", subject_path(subject)), Some(entry)) {
            Ok(Some(Registered { id })) => Ok(id),
            Ok(None) => Err(format!("the schema registry takes no version of {subject:?}").into()),
            Err(Error::Refused(why)) => Err(format!("for the subject {subject:?}, {why}").into()),
            Err(error) => Err(error),
        }
    }

    /// Each import is under the subject of its own name, as Confluent's serializers put it. None
    /// if one is not there, and may not be added.
    fn entry_of(&self, text: &SchemaText, may_add: bool) -> Result<Option<Entry>, Error> {
        let mut references = BTreeMap::<&str, Reference>::new();
        for (index, Document { name, text: schema, imports }) in text.documents.iter().enumerate() {
            let own = imports.iter().filter_map(|import| references.get(&**import).cloned());
            let entry = Entry::new(text.notation, schema, own.collect());
            if index + 1 == text.documents.len() {
                return Ok(Some(entry));
            }
            if may_add {
                self.add_version(name, &entry)?;
            }
            match self.look_up(name, &entry)?.and_then(|found| found.version) {
                Some(version) => {
                    references.insert(
                        name,
                        Reference { name: name.clone(), subject: name.clone(), version },
                    );
                }
                None if may_add => {
                    return Err(format!("the schema registry has lost {name:?}").into());
                }
                None => break,
            }
        }
        Ok(None)
    }
}
