//! Checks what a module says about its functions.

use std::collections::BTreeSet;

use brooklet_record::limits::NAME_CHARACTERS;
use brooklet_record::text::quote;
use serde::{Deserialize, Serialize};

/// The most functions in a module, and the most parameters or outputs of one function.
const MOST_NAMES: usize = 1000;

/// The error is worded to follow "the module".
pub fn check_declarations(functions: &[FunctionInfo]) -> Result<(), String> {
    if functions.is_empty() {
        return Err("declares no function; list at least one in `export!`".into());
    }
    check_names("function", functions.iter().map(|function| &function.name), Spelling::Plain)?;
    functions.iter().try_for_each(|function| {
        check_function(function)
            .map_err(|problem| format!("has a function {:?} that {problem}", function.name))
    })
}

fn check_function(function: &FunctionInfo) -> Result<(), String> {
    check_names("output", function.outputs.iter(), Spelling::Plain)?;
    check_names("parameter", function.parameters.iter(), Spelling::Printable)?;
    check_names("state parameter", function.state_parameters.iter(), Spelling::Printable)?;
    // A function that takes any parameter lists none.
    let is_unknown = |name: &&String| !function.parameters.contains(name);
    if let Some(name) = function.state_parameters.iter().find(is_unknown)
        && !function.parameters.is_empty()
    {
        return Err(format!("marks {name:?} as a state parameter, and has no such parameter"));
    }
    if function.kind != Kind::Aggregate && (function.merges || function.retracts) {
        return Err("declares that it merges or retracts, as only an aggregate can".into());
    }
    if function.merges_in_any_order && !function.merges {
        return Err("declares that it merges in any order, and cannot merge".into());
    }
    let reshapes = function.gives_many || function.changes_keys || !function.outputs.is_empty();
    if function.kind == Kind::Filter && reshapes {
        return Err("is a filter and yet declares outputs or new keys; make it a map".into());
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Spelling {
    /// Fit to be part of a reference, such as `module/function` or `step.output`.
    Plain,
    Printable,
}

fn check_names<'a>(
    what: &str,
    names: impl ExactSizeIterator<Item = &'a String>,
    spelling: Spelling,
) -> Result<(), String> {
    if names.len() > MOST_NAMES {
        return Err(format!("declares {} {what}s, past the limit of {MOST_NAMES}", names.len()));
    }
    let (is_allowed, allowed): (fn(char) -> bool, _) = match spelling {
        Spelling::Plain => {
            (|c| c.is_ascii_alphanumeric() || "_-".contains(c), "ASCII letters, digits, _ or -")
        }
        Spelling::Printable => (|c| !c.is_control(), "printable characters"),
    };
    let mut seen = BTreeSet::new();
    for name in names {
        let quoted = quote(name.as_bytes());
        if !(1..=NAME_CHARACTERS.get()).contains(&name.chars().count())
            || !name.chars().all(is_allowed)
        {
            return Err(format!(
                "declares the {what} {quoted}; name it with 1 to {NAME_CHARACTERS} {allowed}"
            ));
        }
        if !seen.insert(name) {
            return Err(format!("declares the {what} {quoted} twice; rename one"));
        }
    }
    Ok(())
}

/// The key of a step under which a function may be named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Map,
    Filter,
    Aggregate,
    Join,
    Process,
}

impl Kind {
    pub const ALL: [Kind; 5] =
        [Kind::Map, Kind::Filter, Kind::Aggregate, Kind::Join, Kind::Process];

    pub fn name(self) -> &'static str {
        match self {
            Kind::Map => "map",
            Kind::Filter => "filter",
            Kind::Aggregate => "aggregate",
            Kind::Join => "join",
            Kind::Process => "process",
        }
    }
}

/// What a module declares about one of its functions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FunctionInfo {
    pub name: String,
    pub kind: Kind,
    pub parameters: Vec<String>,
    /// The parameters that decide what its state means.
    #[serde(default)]
    pub state_parameters: Vec<String>,
    /// Its named outputs, which are numbered from 1. Output 0 is the unnamed one.
    pub outputs: Vec<String>,
    /// It may give several records for one.
    pub gives_many: bool,
    pub changes_keys: bool,
    /// It reads more of a record than its value.
    pub reads_metadata: bool,
    pub merges: bool,
    /// Its result does not depend on which records are folded together, or on their order.
    #[serde(default)]
    pub merges_in_any_order: bool,
    pub retracts: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn function(change: impl FnOnce(&mut FunctionInfo)) -> FunctionInfo {
        let mut function = FunctionInfo {
            name: "f".into(),
            kind: Kind::Filter,
            parameters: vec!["größe".into()],
            state_parameters: vec![],
            merges_in_any_order: false,
            outputs: vec![],
            gives_many: false,
            changes_keys: false,
            reads_metadata: false,
            merges: false,
            retracts: false,
        };
        change(&mut function);
        function
    }

    #[test]
    fn each_bad_declaration_is_named() {
        assert_eq!(check_declarations(&[function(|_| ())]), Ok(()));
        for (functions, problem) in [
            (vec![], "declares no function"),
            (vec![function(|_| ()); 2], "\"f\" twice"),
            (vec![function(|_| ()); 1001], "past the limit of 1000"),
            (vec![function(|f| f.name = "x".repeat(101))], "1 to 100"),
            (vec![function(|f| f.outputs = vec!["a.b".into()])], "the output \"a.b\""),
            (vec![function(|f| f.parameters = vec!["a\n".into()])], "the parameter \"a\\n\""),
            (vec![function(|f| f.merges_in_any_order = true)], "cannot merge"),
            (vec![function(|f| f.state_parameters = vec!["size".into()])], "no such parameter"),
            (vec![function(|f| f.merges = true)], "only an aggregate"),
            (vec![function(|f| f.changes_keys = true)], "make it a map"),
        ] {
            let message = check_declarations(&functions).unwrap_err();
            assert!(message.contains(problem), "{message}");
        }
    }
}
