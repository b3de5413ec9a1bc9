//! Keeping a change from undoing one that its author has not seen.

use brooklet_catalog::Revision;

use crate::{Error, ErrorKind};

/// A request's `If-Match` and `If-None-Match`.
#[derive(Clone, Debug, Default)]
pub struct Precondition {
    pub must_match: Option<Tags>,
    pub must_not_match: Option<Tags>,
}

#[derive(Clone, Debug)]
pub enum Tags {
    Any,
    /// Without their quotes.
    OneOf(Vec<String>),
}

impl Tags {
    fn matches(&self, current: Option<&str>) -> bool {
        current.is_some_and(|current| match self {
            Tags::Any => true,
            Tags::OneOf(tags) => tags.iter().any(|tag| tag == current),
        })
    }
}

impl Precondition {
    pub fn is_given(&self) -> bool {
        self.must_match.is_some() || self.must_not_match.is_some()
    }

    /// `current` is the tag of what there is now, and how to say that, such as `is at revision 3`.
    pub fn check(
        &self,
        kind: &str,
        name: &str,
        current: Option<(String, String)>,
    ) -> Result<(), Error> {
        let tag = current.as_ref().map(|(tag, _)| tag.as_str());
        let has_changed = self.must_match.as_ref().is_some_and(|tags| !tags.matches(tag));
        let is_taken = self.must_not_match.as_ref().is_some_and(|tags| tags.matches(tag));
        let detail = match current {
            _ if !has_changed && !is_taken => return Ok(()),
            None => format!("there is no longer a {kind} {name:?}"),
            Some((_, now)) if has_changed => {
                format!("the {kind} {name:?} has been changed meanwhile, and {now}")
            }
            Some((_, now)) => format!("there is already a {kind} {name:?}, which {now}"),
        };
        Err(Error::new(ErrorKind::Stale, format!("{detail}; nothing was changed")))
    }

    /// A pipeline's tag is the number of its current revision.
    pub fn check_pipeline(&self, name: &str, current: Option<&Revision>) -> Result<(), Error> {
        let current =
            current.map(|it| (it.number.to_string(), format!("is at revision {}", it.number)));
        self.check("pipeline", name, current)
    }
}
