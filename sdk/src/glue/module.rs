//! The exported interface: lists a module's functions, and hands each call to the configured one.

use std::cell::RefCell;
use std::rc::Rc;

use serde_json::Value;

use super::bindings::{
    Column, Declaration, Events, Folded, Groups, Guest, Kind, Outputs, Processed, Records,
};
use super::extras::{Extras, ParamsType};
use super::host;
use super::scope::{Scope, Setup};
use super::writer::Item;
use crate::params::refuse_unknown;

/// What `export!` implements.
pub trait Module {
    fn exports() -> Vec<Export>;
}

/// For `export!`, which refuses a repeated name while compiling.
pub const fn is_listed_once(name: &str, mut names: &[&str]) -> bool {
    let mut times = 0;
    while let [listed, rest @ ..] = names {
        times += is_same(listed.as_bytes(), name.as_bytes()) as usize;
        names = rest;
    }
    times == 1
}

/// `==`, which a constant cannot call.
const fn is_same(mut left: &[u8], mut right: &[u8]) -> bool {
    while let ([a, left_rest @ ..], [b, right_rest @ ..]) = (left, right) {
        if *a != *b {
            return false;
        }
        (left, right) = (left_rest, right_rest);
    }
    left.is_empty() && right.is_empty()
}

/// The calls of the interface, of which each kind of function answers its own.
pub(super) trait Calls {
    fn transform(&self, _scope: &Rc<Scope>, _values: &Column) -> Outputs {
        panic!("the function is no map or filter")
    }

    fn fold(
        &self,
        _scope: &Rc<Scope>,
        _values: &Column,
        _accumulators: &Column,
        _groups: &Groups,
        _retracted: &[u8],
    ) -> Folded {
        panic!("the function is no aggregate")
    }

    fn merge(&self, _accumulators: &Column, _ends: &[u32]) -> Folded {
        panic!("the function is no aggregate")
    }

    fn finish(&self, _scope: &Rc<Scope>, _accumulators: &Column) -> Outputs {
        panic!("the function is no aggregate")
    }

    fn join(&self, _scope: &Rc<Scope>, _values: &Column, _partners: &Column) -> Outputs {
        panic!("the function is no join")
    }

    fn process(
        &self,
        _scope: &Rc<Scope>,
        _values: &Column,
        _states: &Column,
        _events: &Events,
        _now: i64,
    ) -> Processed {
        panic!("the function is no process function")
    }
}

/// One function of a module.
pub struct Export {
    pub(super) declaration: Declaration,
    pub(super) state_params: &'static [&'static str],
    pub(super) merges_in_any_order: bool,
    params: Option<ParamsType>,
    runner: Box<dyn Calls>,
}

impl Export {
    /// A function that takes the extras `X` and gives records of type `I`.
    pub(super) fn new<X: Extras, I: Item>(
        kind: Kind,
        gives_many: bool,
        runner: impl Calls + 'static,
    ) -> Export {
        let parameters = X::PARAMS.and_then(|params| (params.names)()).unwrap_or_default();
        let declaration = Declaration {
            name: String::new(),
            kind,
            parameters: parameters.iter().map(|&name| name.into()).collect(),
            outputs: Vec::new(),
            gives_many,
            changes_keys: I::SETS_KEY,
            // An aggregate writes its records in `finish`, which always gets metadata.
            reads_metadata: X::READS_METADATA || (I::IS_RECORD && kind != Kind::Aggregate),
            merges: false,
            retracts: false,
        };
        Export {
            declaration,
            state_params: &[],
            merges_in_any_order: false,
            params: X::PARAMS,
            runner: Box::new(runner),
        }
    }

    pub fn named(mut self, name: &str, outputs: &[&str]) -> Export {
        self.declaration.name = name.trim_start_matches("r#").into();
        self.declaration.outputs = outputs.iter().map(|&output| output.into()).collect();
        self
    }

    pub(super) fn configure(self, params: &str, inputs: Vec<String>) -> Result<(), String> {
        let given = serde_json::from_str(params).map_err(|_| "needs its parameters as a table")?;
        let params = match self.params {
            Some(params) => Some((params.read)(Value::Object(given))?),
            None => refuse_unknown(&given, &[]).map(|()| None)?,
        };
        let setup = Rc::new(Setup { params, inputs, outputs: self.declaration.outputs });
        CONFIGURED.set(Some((self.runner, setup)));
        Ok(())
    }
}

type Configured = (Box<dyn Calls>, Rc<Setup>);

thread_local! {
    static CONFIGURED: RefCell<Option<Configured>> = const { RefCell::new(None) };
}

fn configured<T>(call: impl FnOnce(&dyn Calls, &Rc<Setup>) -> T) -> T {
    CONFIGURED.with_borrow(|configured| {
        let (runner, setup) = configured.as_ref().expect("the host calls configure first");
        call(runner.as_ref(), setup)
    })
}

fn over<T>(records: Records, call: impl FnOnce(&dyn Calls, &Rc<Scope>, &Column) -> T) -> T {
    configured(|runner, setup| call(runner, &Scope::new(setup, records.metadata), &records.values))
}

impl<M: Module> Guest for M {
    fn describe() -> Vec<Declaration> {
        host::report_panics();
        let exports = M::exports();
        let marked =
            exports.iter().filter(|export| !export.state_params.is_empty()).map(|export| {
                let names = export.state_params.iter().map(|&name| name.into());
                (export.declaration.name.clone(), names.collect())
            });
        host::state_parameters(&Vec::from_iter(marked));
        let unordered = exports.iter().filter(|export| export.merges_in_any_order);
        host::merges_in_any_order(&Vec::from_iter(unordered.map(|it| it.declaration.name.clone())));
        exports.into_iter().map(|export| export.declaration).collect()
    }

    fn configure(name: String, params: String, inputs: Vec<String>) -> Result<(), String> {
        host::report_panics();
        let export = M::exports().into_iter().find(|export| export.declaration.name == name);
        export.ok_or("is not in this module")?.configure(&params, inputs)
    }

    fn transform(records: Records) -> Outputs {
        over(records, |runner, scope, values| runner.transform(scope, values))
    }

    fn fold(accumulators: Column, records: Records, groups: Groups, retracted: Vec<u8>) -> Folded {
        over(records, |runner, scope, values| {
            runner.fold(scope, values, &accumulators, &groups, &retracted)
        })
    }

    fn merge(accumulators: Column, ends: Vec<u32>) -> Folded {
        configured(|runner, _| runner.merge(&accumulators, &ends))
    }

    fn finish(records: Records) -> Outputs {
        over(records, |runner, scope, values| runner.finish(scope, values))
    }

    fn join(records: Records, partners: Column) -> Outputs {
        over(records, |runner, scope, values| runner.join(scope, values, &partners))
    }

    fn process(states: Column, records: Records, events: Events, now: i64) -> Processed {
        over(records, |runner, scope, values| runner.process(scope, values, &states, &events, now))
    }
}
