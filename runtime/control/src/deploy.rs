//! From a pipeline file to its next revision.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_catalog::{Deployment, Kind, PinnedModule, Range, Reason, Revision};
use brooklet_plan::definition::{Draft, Pipeline, Subscription, Syntax, Window};
use brooklet_record::text::quote;
use bytes::Bytes;

use crate::blocking::blocking;
use crate::change::revise::{self, ATTEMPTS, Candidate, Change};
use crate::plans::{self, Prepared};
use crate::types::LineError;
use crate::{Caller, Control, Error, ErrorKind, Intent, Precondition, schemas, topics};

pub struct Request {
    pub caller: Caller,
    pub name: String,
    pub text: String,
    pub syntax: Syntax,
    pub vars: BTreeMap<String, String>,
    /// Schema files, by their paths. One that is not sent is taken from the current revision.
    pub files: BTreeMap<String, String>,
    /// The version to use where the file names none, in place of the latest.
    pub pins: BTreeMap<String, u32>,
    /// The definition to use for each of these windows, in place of the registered one.
    pub windows: BTreeMap<String, Window>,
    /// For a preview: modules that stand in for the latest of their names, and are not stored.
    pub stand_ins: BTreeMap<String, Bytes>,
    pub precondition: Precondition,
    /// The [`fingerprint`] that the revision must have.
    pub previewed: Option<String>,
    pub reset: bool,
    /// The reset may clear state whose input is gone.
    pub force: bool,
    /// The sources and steps whose offsets or state are given up.
    pub drop_state: BTreeSet<String>,
}

/// The current revision afterwards, and whether this request made it.
pub async fn deploy(control: &Control, request: Request) -> Result<(Revision, bool), Error> {
    for _ in 0..ATTEMPTS {
        let candidate = check(control, &request).await?;
        if request.previewed.as_ref().is_some_and(|it| *it != fingerprint(&candidate.deployment)) {
            let detail = "a module or a schema that it uses has been replaced since the preview; \
                          nothing was changed, so preview it again";
            return Err(Error::new(ErrorKind::Stale, detail));
        }
        let reason = Reason::Deploy { reset: request.reset && candidate.follows.is_some() };
        let (force, dropped) = (request.force, &request.drop_state);
        let change = Change {
            name: &request.name,
            author: &request.caller.name,
            candidate,
            reason,
            start: None,
            force,
            dropped,
        };
        if let Some(outcome) = revise::attempt(control, change).await? {
            return Ok(outcome);
        }
    }
    Err(brooklet_catalog::Error::ConcurrentChange.into())
}

/// Stands for all that a candidate pins.
pub fn fingerprint(candidate: &Deployment) -> String {
    let Deployment { modules, windows, files, schemas, .. } = candidate;
    let pinned = serde_json::to_vec(&(modules, windows, files, schemas));
    brooklet_sandbox::sha256(&pinned.expect("a deployment is plain data"))
}

/// Pins what the file names, and plans it. It makes no revision, and changes nothing in Kafka or
/// in the schema registry.
pub async fn check(control: &Control, request: &Request) -> Result<Candidate, Error> {
    let caller = request.caller.clone();
    // A file that gives no name has that mistake.
    if !request.name.is_empty() {
        caller.ensure_open(control, &request.name, Intent::Change).await?;
    }
    let follows = control.catalog.pipeline(&request.name).await?;
    request.precondition.check_pipeline(&request.name, follows.as_ref())?;
    let mut draft = read_within_scope(control, request, follows.as_ref()).await?;
    let mut at_hand = follows.as_ref().map(|it| it.deployment.files.clone()).unwrap_or_default();
    at_hand.extend(request.files.clone());
    let known = control.schemas.clone();
    let read = control.kafka(move |cluster| {
        let files = schemas::resolve(&known, &mut draft, &at_hand)?;
        let topics_checked = topics::mark_mistakes(&mut draft, cluster, &caller);
        Ok::<_, Error>((draft, files, topics_checked))
    });
    let (mut draft, files, topics_checked) = read.await?;
    let schemas = schemas::pinned(&mut draft.pipeline);
    let pipeline = &draft.pipeline;
    let is_named = |module: &str| {
        pipeline.function_names().any(|name| name.module == module)
            || pipeline.modules.contains_key(module)
            || request.pins.contains_key(module)
    };
    control.library.register_stock(is_named).await?;
    let hidden = request.caller.hidden(control, Kind::Module).await?;
    let stored = control.catalog.module_owners().await?.into_iter().map(|(name, _)| name);
    let mut known_modules = Vec::from_iter(stored.filter(|name| !hidden.contains(name)));
    known_modules.extend(brooklet_sandbox::stock::MODULES.iter().map(|(name, _)| (*name).into()));
    known_modules.extend(request.stand_ins.keys().cloned());
    let mut windows = BTreeMap::from_iter(control.catalog.windows(Range::ALL).await?);
    let hidden_windows = request.caller.hidden(control, Kind::Window).await?;
    windows.retain(|name, _| !hidden_windows.contains(name));
    windows.extend(request.windows.clone());
    let registered = |name: &str| Some((name.to_owned(), windows.get(name)?.to_json()));
    let deployment = Deployment {
        text: request.text.clone(),
        syntax: request.syntax,
        vars: request.vars.clone(),
        modules: pin_modules(control, pipeline, &request.pins, &hidden).await?,
        windows: pipeline.window_names().filter_map(registered).collect(),
        files,
        schemas,
        patterns_within: pipeline.patterns_within.clone(),
        topics: topics_named(pipeline).map(Into::into).collect(),
        sinks: pipeline.sinks.iter().map(|sink| (sink.name.clone(), sink.topic.clone())).collect(),
        layout: serde_json::Value::Null,
    };

    let mut errors = mistakes_of_request(request, pipeline, &known_modules);
    let mut modules = control.library.module_set(&deployment).await?;
    for (name, bytes) in &request.stand_ins {
        modules.insert(name, None, control.library.stand_in(name, bytes.clone()).await?);
    }
    modules.set_known_names(known_modules);
    modules.set_known_windows(windows.into_keys().collect());
    let (inherits, heritage) =
        plans::inheritance(control, follows.as_ref().filter(|_| !request.reset)).await?;
    match blocking(move || Prepared::new(draft, heritage.as_ref(), modules)).await {
        Ok(prepared) if errors.is_empty() => {
            // The mistakes that can be found without Kafka come before its silence.
            topics_checked?;
            return Ok(Candidate { prepared, deployment, follows, inherits });
        }
        Ok(_) => {}
        Err(problems) => errors.extend(problems.as_slice().iter().map(LineError::from)),
    }
    errors.sort_by_key(|error| error.line);
    Err(Error::mistakes("the pipeline", errors))
}

/// Refuses a file that reaches beyond the caller's scope, before anything is looked up for it or
/// any of its functions is given a secret.
async fn read_within_scope(
    control: &Control,
    request: &Request,
    current: Option<&Revision>,
) -> Result<Draft, Error> {
    let Request { caller, .. } = request;
    let (text, syntax, vars) = (request.text.clone(), request.syntax, request.vars.clone());
    let mut draft = blocking(move || Draft::read(&text, syntax, &vars)).await;
    let bounds = caller.bounds_for(&draft.pipeline, current);
    if draft.judge(|used| caller.objection(used, bounds.as_ref(), Intent::Change)) {
        let mistakes = Error::in_definition("the pipeline", &draft.problems);
        let first = draft
            .pipeline
            .objection(|used| caller.objection(used, bounds.as_ref(), Intent::Change));
        return Err(Error {
            kind: ErrorKind::Forbidden,
            detail: first.unwrap_or_default(),
            ..mistakes
        });
    }
    for source in &draft.pipeline.sources {
        if let Subscription::Topic(topic) = &source.subscription
            && !topic.is_empty()
        {
            caller.ensure_readable(control, topic).await?;
        }
    }
    draft.pipeline.patterns_within = bounds;
    Ok(draft)
}

/// A module that is missing or `hidden` is left out, for the planner to report at its line.
async fn pin_modules(
    control: &Control,
    pipeline: &Pipeline,
    pins: &BTreeMap<String, u32>,
    hidden: &BTreeSet<String>,
) -> Result<Vec<PinnedModule>, Error> {
    for (name, version) in pins {
        if hidden.contains(name) || control.catalog.module(name, Some(*version)).await?.is_none() {
            let detail = format!("the pinned module {name}@{version} does not exist; upload it");
            return Err(Error::new(ErrorKind::Invalid, detail));
        }
    }
    let mut wanted: Vec<_> =
        pipeline.function_names().map(|name| (name.module.clone(), name.version)).collect();
    wanted.retain(|(name, _)| !hidden.contains(name));
    wanted.sort_unstable();
    wanted.dedup();
    let mut pinned = Vec::new();
    for (name, written_version) in wanted {
        let version = written_version.or(pins.get(&name).copied());
        if let Some(found) = control.catalog.module(&name, version).await? {
            let (version, sha256) = (found.version, found.sha256);
            pinned.push(PinnedModule { name, written_version, version, sha256 });
        }
    }
    Ok(pinned)
}

fn topics_named(pipeline: &Pipeline) -> impl Iterator<Item = &str> {
    let read = pipeline.sources.iter().filter_map(|source| match &source.subscription {
        Subscription::Topic(topic) => Some(topic),
        Subscription::Pattern { .. } => None,
    });
    let written = pipeline.sinks.iter().map(|sink| &sink.topic);
    read.chain(written).chain(pipeline.topics.keys()).map(String::as_str)
}

/// What is wrong only on a server, and so is unknown to the planner.
fn mistakes_of_request(request: &Request, file: &Pipeline, modules: &[String]) -> Vec<LineError> {
    const LISTED: usize = 100;
    let at = |key: &str, message| LineError { line: line_of_key(&request.text, key), message };
    let misnamed = (!file.name.is_empty() && file.name != request.name).then(|| {
        let (file, route) = (&file.name, &request.name);
        at(
            "name",
            format!("the file's name is {file:?} and the route's {route:?}; make them agree"),
        )
    });
    let missing = file.modules.iter().filter(|(name, _)| !modules.contains(name)).take(LISTED);
    let missing = missing.map(|(name, path)| {
        let message = format!(
            "the module {name:?} ({}) has not been uploaded; \
             upload it, or use `brooklet deploy`",
            quote(path.as_bytes())
        );
        at(name, message)
    });
    misnamed.into_iter().chain(missing).collect()
}

/// The first line that begins by setting `key`, or else 1.
pub fn line_of_key(text: &str, key: &str) -> u32 {
    let sets_key = |line: &str| {
        let rest = line.trim_start_matches([' ', '\t', '"', '\'']).strip_prefix(key);
        rest.is_some_and(|rest| rest.trim_start_matches([' ', '"', '\'']).starts_with(['=', ':']))
    };
    (1..).zip(text.lines()).find(|(_, line)| sets_key(line)).map_or(1, |(number, _)| number)
}
