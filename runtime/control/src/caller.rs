//! Who asks something of the control plane, and what a token's scope lets them do.

use std::collections::BTreeSet;
use std::sync::Arc;

use brooklet_catalog::{Kind, Range, Revision, Scope};
use brooklet_plan::Globs;
use brooklet_plan::definition::{Pipeline, Subscription, Use};
use brooklet_worker::{is_internal, pipeline_rejecting_to};

use crate::{Control, Error, ErrorKind, plans};

#[derive(Clone, Debug)]
pub struct Caller {
    /// Its token's, which revisions and the audit trail record.
    pub name: String,
    /// None if nothing is beyond it.
    scope: Option<Arc<Scope>>,
    /// The cluster's, which tells the topics of rejected records.
    prefix: String,
}

impl Caller {
    pub fn new(control: &Control, name: &str, scope: Option<Scope>) -> Caller {
        Caller { name: name.into(), scope: scope.map(Arc::new), prefix: control.prefix.clone() }
    }

    pub fn is_scoped(&self) -> bool {
        self.scope.is_some()
    }

    /// What is recorded with a module or a window that it puts.
    pub fn as_owner(&self) -> Option<&str> {
        self.is_scoped().then_some(&self.name)
    }

    fn allows(&self, is_within: impl FnOnce(&Scope) -> bool) -> bool {
        self.scope.as_deref().is_none_or(is_within)
    }

    /// `what` follows "may not".
    pub fn refusal(&self, what: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Forbidden, format!("the token {:?} may not {what}", self.name))
    }

    pub fn sees_records(&self) -> bool {
        self.allows(|scope| !scope.status_only)
    }

    pub fn has_pipeline(&self, name: &str) -> bool {
        self.allows(|scope| scope.pipelines.matches(name))
    }

    /// Rejected records go with their pipeline, whatever the scope says of topics.
    pub fn may_read(&self, topic: &str) -> bool {
        self.allows(|scope| match pipeline_rejecting_to(topic, &self.prefix) {
            _ if scope.status_only || is_internal(topic) => false,
            Some(pipeline) => scope.pipelines.matches(pipeline),
            None => readable(scope).matches(topic),
        })
    }

    pub fn may_write(&self, topic: &str) -> bool {
        let is_ours = is_internal(topic) || pipeline_rejecting_to(topic, &self.prefix).is_some();
        self.allows(|scope| !is_ours && scope.topics.matches(topic))
    }

    /// The same as [`Self::may_read`], and also for a pipeline in its scope that reads beyond it.
    pub async fn ensure_readable(&self, control: &Control, topic: &str) -> Result<(), Error> {
        match pipeline_rejecting_to(topic, &self.prefix) {
            _ if !self.may_read(topic) => {
                Err(self.refusal(format_args!("read the topic {topic:?}")))
            }
            Some(pipeline) => self.ensure_open(control, pipeline, Intent::Look).await,
            None => Ok(()),
        }
    }

    /// What the patterns of a pipeline that it deploys are held to. An operator's deployment keeps
    /// the bounds that there are, or it would pour other teams' topics into this one's sinks.
    pub(crate) fn bounds_for(&self, file: &Pipeline, current: Option<&Revision>) -> Option<Globs> {
        let has_pattern =
            file.sources.iter().any(|it| matches!(it.subscription, Subscription::Pattern(_)));
        let inherited = || current?.deployment.patterns_within.clone();
        self.scope.as_deref().map(readable).or_else(inherited).filter(|_| has_pattern)
    }

    /// Why a pipeline of its own may not use this. `bounds` hold that pipeline's patterns.
    pub(crate) fn objection(
        &self,
        used: Use<'_>,
        bounds: Option<&Globs>,
        intent: Intent,
    ) -> Option<String> {
        let scope = self.scope.as_deref()?;
        let what = match used {
            Use::Source(Subscription::Topic(topic)) if !self.may_read(topic) => {
                format!("read the topic {topic:?}")
            }
            Use::Source(Subscription::Pattern(_))
                if !readable(scope).cover(bounds.unwrap_or(&Globs(vec!["*".into()]))) =>
            {
                "read all that the pattern may match".into()
            }
            _ if intent == Intent::Look => return None,
            Use::Sink(topic) | Use::Declared(topic) if !self.may_write(topic) => {
                format!("create or write the topic {topic:?}")
            }
            Use::Subject(subject) => {
                let topic = subject.strip_suffix("-key").or(subject.strip_suffix("-value"));
                let is_beyond = !scope.topics.matches(topic.unwrap_or(subject));
                is_beyond.then(|| {
                    format!("use the subject {subject:?}, which is not named as one of its topics")
                })?
            }
            Use::Secret(secret) if !scope.secrets.matches(secret) => {
                format!("use the secret {secret:?}")
            }
            _ => return None,
        };
        Some(self.refusal(what).detail)
    }

    /// Refuses a pipeline that is not in its scope, or that someone else has made to reach beyond
    /// it. One that does not exist is open to whoever has its name.
    pub async fn ensure_open(
        &self,
        control: &Control,
        name: &str,
        intent: Intent,
    ) -> Result<(), Error> {
        if !self.has_pipeline(name) || !self.sees_records() {
            let verb = if intent == Intent::Look { "look into" } else { "change" };
            return Err(self.refusal(format_args!("{verb} the pipeline {name:?}")));
        }
        if !self.is_scoped() {
            return Ok(());
        }
        let Some(current) = control.catalog.pipeline(name).await? else { return Ok(()) };
        // During a move, the state and the records are still those of the revision before.
        for revision in [plans::running(control, &current).await?, current] {
            let file = &plans::at_hand(control, &revision).await?.pipeline;
            if let Some(objection) =
                file.objection(|it| self.objection(it, file.patterns_within.as_ref(), intent))
            {
                let detail = format!("{objection}, as the pipeline {name:?} does");
                return Err(Error::new(ErrorKind::Forbidden, detail));
            }
        }
        Ok(())
    }

    /// The current revisions of the pipelines in its scope.
    pub async fn pipelines(&self, control: &Control) -> Result<Vec<Revision>, Error> {
        let mut pipelines = control.catalog.pipelines(Range::ALL).await?;
        pipelines.retain(|revision| self.has_pipeline(&revision.pipeline));
        Ok(pipelines)
    }

    /// The modules or windows that it must neither see nor use: those of other teams, unless one of
    /// its own pipelines has them.
    pub async fn hidden(&self, control: &Control, kind: Kind) -> Result<BTreeSet<String>, Error> {
        if !self.is_scoped() {
            return Ok(BTreeSet::new());
        }
        let (owners, own) = (owners(control, kind).await?, self.pipelines(control).await?);
        let of_others = owners
            .into_iter()
            .filter(|(_, owner)| owner.as_ref().is_some_and(|it| *it != self.name));
        let names = of_others.map(|(name, _)| name);
        Ok(names.filter(|name| !own.iter().any(|it| it.deployment.is_using(kind, name))).collect())
    }

    /// It may put or delete what no other team's pipeline uses, if that is new, its own, or in use
    /// by its own pipelines.
    pub async fn ensure_replaceable(
        &self,
        control: &Control,
        kind: Kind,
        name: &str,
    ) -> Result<(), Error> {
        if !self.is_scoped() {
            return Ok(());
        }
        let mut users = control.catalog.pipelines(Range::ALL).await?;
        users.retain(|revision| revision.deployment.is_using(kind, name));
        let is_anothers = |(taken, owner): &(String, Option<String>)| {
            taken == name && owner.as_ref() != Some(&self.name)
        };
        let why = if users.iter().any(|user| !self.has_pipeline(&user.pipeline)) {
            "pipelines beyond its scope use it"
        } else if users.is_empty() && owners(control, kind).await?.iter().any(is_anothers) {
            "someone else has that name"
        } else {
            return Ok(());
        };
        Err(self.refusal(format_args!("replace or delete the {kind} {name:?}, since {why}")))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Look,
    Change,
}

fn readable(scope: &Scope) -> Globs {
    Globs([&scope.topics.0[..], &scope.read_topics.0].concat())
}

async fn owners(control: &Control, kind: Kind) -> Result<Vec<(String, Option<String>)>, Error> {
    Ok(match kind {
        Kind::Module => control.catalog.module_owners().await?,
        Kind::Window => control.catalog.window_owners().await?,
        Kind::Topic => Vec::new(),
    })
}
