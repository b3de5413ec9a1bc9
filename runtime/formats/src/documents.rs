//! A schema as text, together with all that it refers to.

use std::path::{Path, PathBuf};

use brooklet_record::limits::SCHEMA_BYTES;
use serde::{Deserialize, Serialize};

use crate::{avro, json_schema, protobuf};

const MOST_DOCUMENTS: usize = 200;

/// The language that a schema is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notation {
    Avro,
    Protobuf,
    JsonSchema,
    /// Kafka Connect's own, or Avro's to be told to it.
    Connect,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Document {
    /// What other documents call it.
    pub name: String,
    pub text: String,
    pub imports: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchemaText {
    pub notation: Notation,
    /// Each comes after those that it imports, so the last is the schema itself.
    pub documents: Vec<Document>,
}

/// A document's text, and the name and whereabouts of each that it imports.
type Loaded<P> = (String, Vec<(String, P)>);

impl SchemaText {
    /// Follows imports from the document `name`, which is at `place`.
    pub fn collect<P, E: From<String>>(
        notation: Notation,
        (name, place): (String, P),
        load: &mut impl FnMut(&str, P) -> Result<Loaded<P>, E>,
    ) -> Result<SchemaText, E> {
        let (mut documents, mut bytes) = (Vec::<Document>::new(), 0);
        // Each with the imports that have yet to be followed.
        let mut open = Vec::<(Document, Vec<(String, P)>)>::new();
        let mut next = Some((name, place));
        loop {
            let mut known = documents.iter().chain(open.iter().map(|(document, _)| document));
            if let Some((name, place)) = next.filter(|it| !known.any(|known| known.name == it.0)) {
                let (text, imports) = load(&name, place)?;
                bytes += text.len();
                if bytes > SCHEMA_BYTES.get() || documents.len() + open.len() >= MOST_DOCUMENTS {
                    return Err(E::from(format!(
                        "with its references it is past the limit of {SCHEMA_BYTES} ({}) in \
                         {MOST_DOCUMENTS} files",
                        SCHEMA_BYTES.flag()
                    )));
                }
                let names = imports.iter().map(|(name, _)| name.clone()).collect();
                let unfollowed = imports.into_iter().rev().collect();
                open.push((Document { name, text, imports: names }, unfollowed));
            }
            let Some((_, unfollowed)) = open.last_mut() else {
                return Ok(SchemaText { notation, documents });
            };
            next = unfollowed.pop();
            if next.is_none() {
                documents.extend(open.pop().map(|(document, _)| document));
            }
        }
    }

    /// Reads a file and those that it imports. They are looked for beside it, and then in each
    /// folder above.
    pub fn of_file(
        notation: Notation,
        path: &str,
        read: &mut dyn FnMut(&str) -> Result<String, String>,
    ) -> Result<SchemaText, String> {
        /// Beyond those that `path` names.
        const LEVELS_ABOVE: usize = 6;
        let main = Path::new(path);
        let name = main.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut folders = Vec::from_iter(main.ancestors().skip(1).map(PathBuf::from));
        let outermost = folders.iter().rfind(|it| it.file_name().is_none() && *it != Path::new(""));
        let outermost = outermost.cloned().unwrap_or_default();
        folders.extend((1..=LEVELS_ABOVE).map(|levels| outermost.join("../".repeat(levels))));
        SchemaText::collect(notation, (name, 1), &mut |name, folders_to_try| {
            let mut tries = folders
                .iter()
                .take(folders_to_try)
                .map(|folder| read(&folder.join(name).to_string_lossy()));
            let first = tries.next().unwrap_or_else(|| Err(format!("{path:?} is no file")));
            let text = first.or_else(|problem| match tries.find(Result::is_ok) {
                Some(text) => text,
                None if folders_to_try == 1 => Err(problem),
                None => Err(format!(
                    "{path} needs {name:?}, which is neither beside it nor in a folder above: {problem}"
                )),
            })?;
            let imports = match notation {
                Notation::Protobuf => protobuf::imports_of(name, &text),
                Notation::JsonSchema => {
                    json_schema::imports_of(&text).map_err(|problem| format!("{name}: {problem}"))
                }
                Notation::Avro => {
                    avro::check_for_writing(&serde_json::from_str(&text).unwrap_or_default())
                        .map(|()| Vec::new())
                        .map_err(|problem| format!("{path}: {problem}"))
                }
                Notation::Connect => Ok(Vec::new()),
            }?;
            Ok((text, imports.into_iter().map(|import| (import, usize::MAX)).collect()))
        })
    }

    pub(crate) fn named_texts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.documents.iter().map(|document| (&*document.name, &*document.text))
    }
}
