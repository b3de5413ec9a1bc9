//! Checks what a module says about its functions.

use std::collections::BTreeSet;

use super::{FunctionInfo, Kind};
use crate::limits::NAME_CHARACTERS;
use crate::text::quote;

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
    if function.kind != Kind::Aggregate && (function.merges || function.retracts) {
        return Err("declares that it merges or retracts, as only an aggregate can".into());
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

#[cfg(test)]
mod tests {
    use super::*;

    fn function(change: impl FnOnce(&mut FunctionInfo)) -> FunctionInfo {
        let mut function = FunctionInfo {
            name: "f".into(),
            kind: Kind::Filter,
            parameters: vec!["größe".into()],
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
            (vec![function(|f| f.merges = true)], "only an aggregate"),
            (vec![function(|f| f.changes_keys = true)], "make it a map"),
        ] {
            let message = check_declarations(&functions).unwrap_err();
            assert!(message.contains(problem), "{message}");
        }
    }
}
