//! Who made a request.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use brooklet_catalog::{Scope, Token};
use brooklet_control::tokens::{ADMIN, ANONYMOUS, READER};
use brooklet_control::{Caller, Control};

/// Any handler can take it as an argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Viewer {
    /// The node has no token, so whoever reaches it may do everything.
    Anyone,
    Writer,
    Reader,
    Scoped(Arc<Token>),
    /// Another node, with a pass for this one request.
    Node,
    /// Has shown a token that has expired or been revoked.
    Lapsed(Arc<Token>),
    /// Has shown no token that is known.
    Stranger,
}

impl Viewer {
    pub(crate) fn is_signed_in(&self) -> bool {
        matches!(self, Viewer::Writer | Viewer::Reader | Viewer::Scoped(_))
    }

    /// Within its scope, here and below.
    pub(crate) fn may_read(&self) -> bool {
        self.is_signed_in() || *self == Viewer::Anyone
    }

    pub(crate) fn may_write(&self) -> bool {
        match self {
            Viewer::Scoped(token) => !token.scope.read_only,
            _ => matches!(self, Viewer::Anyone | Viewer::Writer),
        }
    }

    pub(crate) fn name(&self) -> Option<&str> {
        match self {
            Viewer::Anyone => Some(ANONYMOUS),
            Viewer::Writer => Some(ADMIN),
            Viewer::Reader => Some(READER),
            Viewer::Scoped(token) | Viewer::Lapsed(token) => Some(&token.name),
            Viewer::Node | Viewer::Stranger => None,
        }
    }

    pub(crate) fn caller(&self, control: &Control) -> Caller {
        let scope = match self {
            Viewer::Anyone | Viewer::Writer | Viewer::Reader | Viewer::Node => None,
            Viewer::Scoped(token) => Some(token.scope.clone()),
            Viewer::Lapsed(_) | Viewer::Stranger => Some(Scope::default()),
        };
        Caller::new(control, self.name().unwrap_or_default(), scope)
    }
}

impl<S: Sync> FromRequestParts<S> for Viewer {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Viewer, Self::Rejection> {
        Ok(parts.extensions.get().cloned().unwrap_or(Viewer::Stranger))
    }
}
