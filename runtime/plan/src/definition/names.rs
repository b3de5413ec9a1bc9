//! What things may be called.

use std::fmt;

use brooklet_record::limits::NAME_CHARACTERS;
use brooklet_record::text::quote;
use serde::{Deserialize, Serialize};

fn check(name: &str, longest: usize, punctuation: &str, remedy: &str) -> Result<(), String> {
    let quoted = quote(name.as_bytes());
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
        || name.is_empty()
    {
        let punctuation: Vec<_> = punctuation.chars().map(|c| format!("\"{c}\"")).collect();
        return Err(format!(
            "{quoted} is not a name; use letters, digits and {}",
            punctuation.join(" or ")
        ));
    }
    if name.len() > longest {
        let length = name.len();
        return Err(format!(
            "{quoted} has {length} characters, past the limit of {longest}; {remedy}"
        ));
    }
    Ok(())
}

/// Checks the name of a pipeline, source, step, sink, module, function or window.
pub fn check_name(name: &str) -> Result<(), String> {
    let remedy = format!("shorten it, or raise {}", NAME_CHARACTERS.flag());
    check(name, NAME_CHARACTERS.get(), "-_", &remedy)
}

/// Checks a topic's name by Kafka's rules.
pub fn check_topic_name(name: &str) -> Result<(), String> {
    if name == "." || name == ".." {
        return Err(format!("Kafka allows no topic called {name:?}"));
    }
    check(name, 249, ".-_", "shorten it")
}

/// `module/function`, or `module/function@3` to pin a version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FunctionName {
    pub module: String,
    pub function: String,
    pub version: Option<u32>,
}

impl FunctionName {
    pub fn parse(text: &str) -> Result<FunctionName, String> {
        let malformed = || {
            format!(
                "{} is not \"module/function\" or \"module/function@VERSION\"",
                quote(text.as_bytes())
            )
        };
        let (name, version) = match text.split_once('@') {
            Some((name, version)) => (name, Some(version.parse().map_err(|_| malformed())?)),
            None => (text, None),
        };
        let (module, function) = name.split_once('/').ok_or_else(malformed)?;
        check_name(module).and(check_name(function))?;
        Ok(FunctionName { module: module.into(), function: function.into(), version })
    }
}

impl fmt::Display for FunctionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.module, self.function)?;
        self.version.map_or(Ok(()), |version| write!(f, "@{version}"))
    }
}
