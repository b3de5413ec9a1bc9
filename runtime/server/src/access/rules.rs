//! What each route asks of a token with a scope. A route that has no rule answers nobody.

use brooklet_catalog::Kind;
use brooklet_control::{Caller, Control, Error, Intent};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// It needs no token.
    Open,
    /// Its handler leaves out what is beyond the scope. It shows no record.
    Overview,
    /// Its handler leaves out or refuses what is beyond the scope.
    Filtered,
    /// No scope reaches it.
    Operators,
    /// It is about the module or window in its path, and so on below.
    Shared(Kind),
    Topic,
    /// Reading it shows no record.
    PipelineStatus,
    Pipeline,
    /// The same, and other nodes may ask it too.
    PipelineOnNode,
}

impl Rule {
    pub(crate) fn of(route: &str) -> Option<Rule> {
        Some(match route {
            "/healthz" | "/readyz" | "/sign-in" | "/sign-out" | "/assets/{name}" => Rule::Open,
            "/" | "/openapi.json" | "/metrics" | "/v1/nodes" | "/v1/pipelines" => Rule::Overview,
            "/modules" | "/v1/modules" | "/v1/functions" | "/topics" | "/v1/topics"
            | "/windows" | "/v1/windows" | "/audit" | "/v1/audit" | "/editor" | "/editor/check"
            | "/editor/preview" => Rule::Filtered,
            "/tokens" | "/v1/tokens" | "/v1/tokens/{name}" => Rule::Operators,
            "/v1/modules/{name}" | "/v1/modules/{name}/versions" => Rule::Shared(Kind::Module),
            "/v1/windows/{name}" => Rule::Shared(Kind::Window),
            "/topics/{name}" | "/v1/topics/{name}" | "/v1/topics/{name}/records" => Rule::Topic,
            "/pipelines/{name}" | "/v1/pipelines/{name}" => Rule::PipelineStatus,
            "/pipelines/{name}/{tab}" | "/pipelines/{name}/replay" => Rule::Pipeline,
            _ => match route.strip_prefix("/v1/pipelines/{name}/")? {
                "state/{step}" | "tail/{step}" | "logs" => Rule::PipelineOnNode,
                "pause"
                | "resume"
                | "rollback"
                | "reset"
                | "revisions"
                | "preview"
                | "late"
                | "dead-letters"
                | "dead-letters/replay"
                | "dead-letters/redrive" => Rule::Pipeline,
                _ => return None,
            },
        })
    }

    /// `name` is the one in the route's path.
    pub(crate) async fn admit(
        self,
        control: &Control,
        caller: &Caller,
        name: &str,
        intent: Intent,
    ) -> Result<(), Error> {
        match (self, intent) {
            _ if !caller.is_scoped() => Ok(()),
            (Rule::Open | Rule::Overview, _) => Ok(()),
            (Rule::PipelineStatus, Intent::Look) if caller.has_pipeline(name) => Ok(()),
            (Rule::PipelineStatus | Rule::Pipeline | Rule::PipelineOnNode, _) => {
                caller.ensure_open(control, name, intent).await
            }
            _ if !caller.sees_records() => Err(caller.refusal("see more than status and metrics")),
            (Rule::Operators, _) => Err(caller.refusal("see or change tokens")),
            (Rule::Filtered, _) => Ok(()),
            (Rule::Shared(kind), Intent::Look)
                if caller.hidden(control, kind).await?.contains(name) =>
            {
                Err(caller.refusal(format_args!("see the {kind} {name:?}")))
            }
            (Rule::Shared(_), Intent::Look) => Ok(()),
            (Rule::Shared(kind), Intent::Change) => {
                caller.ensure_replaceable(control, kind, name).await
            }
            (Rule::Topic, Intent::Look) => caller.ensure_readable(control, name).await,
            (Rule::Topic, Intent::Change) if caller.may_write(name) => Ok(()),
            (Rule::Topic, Intent::Change) => {
                Err(caller.refusal(format_args!("create or write the topic {name:?}")))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_route_inherits_no_rule() {
        for route in ["/v1/new", "/new", "/v1/pipelines/{name}/new", "/v1/topics/{name}/new"] {
            assert_eq!(Rule::of(route), None);
        }
    }
}
