//! The schemas of a revision, from the files and the registry to what is pinned.

use std::collections::BTreeMap;
use std::sync::Arc;

use brooklet_catalog::{Deployment, PinnedSchema};
use brooklet_formats::{Formats, Payloads};
use brooklet_plan::Plan;
use brooklet_plan::definition::{Draft, Pipeline, SchemaUse};
use brooklet_registry::{Error as RegistryError, Registry};

use crate::Error;
use crate::blocking::blocking;

type Files = BTreeMap<String, String>;

/// How a node reads and writes the formats of topics.
#[derive(Clone, Debug)]
pub enum Schemas {
    /// JSON stands in for every format. It is for a broker that only a developer's files feed.
    Unencoded,
    Encoded(Option<Registry>),
}

impl Schemas {
    pub fn payloads(&self) -> Payloads {
        match self {
            Schemas::Unencoded => Payloads::Json,
            Schemas::Encoded(registry) => Registry::payloads(registry.as_ref()),
        }
    }

    /// Makes a topic's formats ready for writing to it.
    pub fn prepare(&self, mut formats: Formats, topic: &str) -> Result<Formats, RegistryError> {
        let Schemas::Encoded(registry) = self else { return Ok(Formats::default()) };
        Registry::prepare(registry.as_ref(), &mut formats, topic).map(|()| formats)
    }

    /// Whether this node can run a plan that another may have made.
    pub(crate) fn check(&self, plan: &Plan) -> Result<(), String> {
        let sources = plan.pipeline.sources.iter();
        let mut encodings = sources.flat_map(|it| [&it.formats.key, &it.formats.value]);
        let needs_registry = encodings.any(|it| it.format().is_framed() && it.file.is_none());
        match self {
            Schemas::Encoded(None) if needs_registry => {
                Err("its sources need a schema registry; start the node with --schema-registry"
                    .into())
            }
            _ => Ok(()),
        }
    }

    fn resolve(&self, used: &mut SchemaUse<'_>) -> Result<(), RegistryError> {
        let format = used.encoding.format();
        let is_needed =
            format.is_framed() && (used.topic.is_some() || used.encoding.file.is_none());
        match (self, used.topic) {
            (Schemas::Encoded(None), _) if is_needed => Err(RegistryError::Refused(format!(
                "{} needs a schema registry; start the node with --schema-registry",
                format.name()
            ))),
            (Schemas::Encoded(Some(registry)), Some(topic)) if is_needed => {
                registry.resolve(used.encoding, used.part, topic)
            }
            _ => Ok(()),
        }
    }
}

/// Pins each schema that `draft` names, and returns the files that it took from those `at_hand`.
pub(crate) fn resolve(
    schemas: &Schemas,
    draft: &mut Draft,
    at_hand: &Files,
) -> Result<Files, Error> {
    let mut read = |path: &str| {
        at_hand
            .get(path)
            .cloned()
            .ok_or_else(|| format!("the file {path:?} was not sent; `brooklet deploy` sends it"))
    };
    let (mut files, mut outage) = (Files::new(), None);
    draft.resolve_schemas(|used| {
        used.read_file(&mut read, &mut files)?;
        match outage.is_none().then(|| schemas.resolve(used)) {
            Some(Err(RegistryError::Refused(problem))) => return Err(problem),
            Some(Err(error)) => outage = Some(error),
            Some(Ok(())) | None => {}
        }
        Ok(())
    });
    outage.map_or(Ok(files), |error| Err(error.into()))
}

pub(crate) fn pinned(pipeline: &mut Pipeline) -> BTreeMap<String, PinnedSchema> {
    let pinned = pipeline.schema_uses().filter_map(|used| {
        let pinned = used.encoding.pinned.as_ref()?;
        Some((used.name, PinnedSchema { text: pinned.text.clone(), id: pinned.id }))
    });
    pinned.collect()
}

/// Reads the file of a deployment again, with the schemas that it pinned.
pub(crate) fn draft_of(deployment: &Deployment) -> Draft {
    let mut draft = Draft::read(&deployment.text, deployment.syntax, &deployment.vars);
    draft.pipeline.patterns_within = deployment.patterns_within.clone();
    draft.resolve_schemas(|used| match deployment.schemas.get(&used.name) {
        Some(PinnedSchema { text, id }) => used.encoding.pin(text.clone(), *id),
        None => Ok(()),
    });
    draft
}

/// Registers the sinks' files that are new. It comes after the checks, so that a deployment which
/// they refuse leaves no version behind.
pub(crate) async fn register(
    schemas: &Schemas,
    plan: &mut Arc<Plan>,
    deployment: &mut Deployment,
) -> Result<(), Error> {
    let Schemas::Encoded(Some(registry)) = schemas.clone() else { return Ok(()) };
    let mut pipeline = plan.pipeline.clone();
    let mut pipeline = blocking(move || {
        for used in pipeline.schema_uses().filter(|used| used.encoding.format().is_framed()) {
            used.topic.iter().try_for_each(|it| registry.register(used.encoding, used.part, it))?;
        }
        Ok::<_, RegistryError>(pipeline)
    })
    .await?;
    deployment.schemas = pinned(&mut pipeline);
    Arc::make_mut(plan).pipeline = pipeline;
    Ok(())
}
