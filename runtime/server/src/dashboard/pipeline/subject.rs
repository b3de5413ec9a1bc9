//! What the parts of a pipeline's page have in common.

use std::sync::Arc;

use brooklet_catalog::Revision;
use brooklet_control::types::{PipelineState, PipelineStatus};
use brooklet_control::{Error as ControlError, plans};
use brooklet_plan::Plan;
use brooklet_plan::definition::{End, Pipeline, check_name};
use maud::{Markup, html};

use super::super::frame::Visit;
use crate::api::Problem;

/// The pipeline that a page is about.
pub(super) struct Subject<'a> {
    pub(super) visit: &'a Visit,
    pub(super) revision: Revision,
    pub(super) status: PipelineStatus,
    /// None if the revision cannot be planned.
    pub(super) plan: Option<Arc<Plan>>,
    pub(super) file: Pipeline,
}

impl Subject<'_> {
    pub(super) fn name(&self) -> &str {
        &self.revision.pipeline
    }

    pub(super) fn path(&self, tab: &str) -> String {
        format!("/pipelines/{}{}{tab}", self.name(), if tab.is_empty() { "" } else { "/" })
    }

    /// For a button's `data-action`.
    pub(super) fn post(&self, action: &str) -> String {
        format!("POST /v1/pipelines/{}/{action}", self.name())
    }

    /// For a button's `data-if-match`: it acts on the revision that the page shows, or not at all.
    pub(super) fn tag(&self) -> u64 {
        self.revision.number
    }

    pub(super) fn is_unfinished_backfill(&self) -> bool {
        self.status.state != PipelineState::Finished
            && self.file.sources.iter().all(|it| it.end != End::Never)
    }

    /// Sources first.
    pub(super) fn steps(&self) -> Vec<&str> {
        let sources = self.file.sources.iter().map(|source| source.name.as_str());
        sources.chain(self.file.steps.iter().map(|step| step.name.as_str())).collect()
    }

    /// The one that the address asks for, if it is among `steps`.
    pub(super) fn chosen_step<'s>(&self, steps: &[&'s str]) -> Option<&'s str> {
        steps.iter().copied().find(|step| self.visit.parameter("step") == Some(*step))
    }
}

pub(super) async fn current(visit: &Visit) -> Result<Revision, Problem> {
    let name = visit.segment("name");
    check_name(name).map_err(|_| ControlError::not_found("pipeline", name))?;
    Ok(plans::current(&visit.app.control, name).await?)
}

pub(super) fn step_options(steps: &[&str], chosen: Option<&str>) -> Markup {
    html! { @for step in steps { option id={ "step-" (step) } selected[chosen == Some(*step)] { (step) } } }
}
