//! What is wrong with a value, and in which field.

use brooklet_json::Unreadable;
use brooklet_record::text::quote;

#[derive(Debug, Default)]
pub(crate) struct Fault {
    /// Innermost first.
    pub(crate) path: Vec<String>,
    /// Worded to follow the field's name.
    pub(crate) problem: String,
}

impl Fault {
    #[cold]
    pub(crate) fn within(mut self, step: impl ToString) -> Fault {
        self.path.push(step.to_string());
        self
    }
}

impl From<String> for Fault {
    #[cold]
    fn from(problem: String) -> Fault {
        Fault { path: Vec::new(), problem }
    }
}

impl From<&str> for Fault {
    fn from(problem: &str) -> Fault {
        problem.to_owned().into()
    }
}

impl From<Unreadable> for Fault {
    fn from(_: Unreadable) -> Fault {
        "is not valid JSON".into()
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let steps = Vec::from_iter(self.path.iter().rev().map(String::as_str));
        match steps.join(".") {
            _ if steps.is_empty() => write!(f, "it {}", self.problem),
            path => write!(f, "the field {} {}", quote(path.as_bytes()), self.problem),
        }
    }
}
