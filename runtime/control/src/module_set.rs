//! The compiled modules and named windows that one pipeline may use.

use std::collections::BTreeMap;

use brooklet_engine::function::{Function, Sql};
use brooklet_plan::definition::{FunctionName, Window, fill_secrets};
use brooklet_plan::{FunctionInfo, FunctionUse, Plan, Registry};
use brooklet_record::text::{quote, suggest};
use brooklet_sandbox::{Instance, Journal, Module, Setup};

use crate::Secrets;

/// Answers the planner's questions, and then makes the plan's functions.
///
/// Both run guests, so call them from a thread that may block.
#[derive(Clone, Debug, Default)]
pub struct ModuleSet {
    modules: BTreeMap<(String, Option<u32>), Module>,
    windows: BTreeMap<String, Window>,
    known_names: Vec<String>,
    known_windows: Vec<String>,
    journal: Journal,
    secrets: Secrets,
}

impl ModuleSet {
    /// Adds what `name/function@version` means, or with no version what `name/function` means.
    pub fn insert(&mut self, name: &str, version: Option<u32>, module: Module) {
        self.modules.insert((name.into(), version), module);
    }

    pub fn insert_window(&mut self, name: &str, window: Window) {
        self.windows.insert(name.into(), window);
    }

    /// Modules that exist but were not compiled into this set, to suggest for a misspelt name.
    pub fn set_known_names(&mut self, names: Vec<String>) {
        self.known_names = names;
    }

    /// The same for windows.
    pub fn set_known_windows(&mut self, names: Vec<String>) {
        self.known_windows = names;
    }

    /// Where the functions that [`Self::instantiate`] makes will log.
    pub fn set_journal(&mut self, journal: Journal) {
        self.journal = journal;
    }

    /// By default they are only those of the environment.
    pub(crate) fn set_secrets(&mut self, secrets: Secrets) {
        self.secrets = secrets;
    }

    /// One fresh instance for each of the plan's functions, in order.
    pub fn instantiate(&self, plan: &Plan) -> Result<Vec<Box<dyn Function>>, String> {
        self.start_all(plan, &plan.pipeline.name)
    }

    /// Whether they would all start. What they log meanwhile is not the pipeline's.
    pub fn check(&self, plan: &Plan) -> Result<(), String> {
        self.start_all(plan, "").map(drop)
    }

    fn start_all(&self, plan: &Plan, pipeline: &str) -> Result<Vec<Box<dyn Function>>, String> {
        let start = |function: &FunctionUse| {
            let started = match &function.sql {
                Some(sql) => Sql::new(&sql.clause).map(|it| Box::new(it) as Box<dyn Function>),
                None => self.start(function, pipeline).map(|it| Box::new(it) as _),
            };
            started
                .map_err(|problem| format!("step {:?}: {} {problem}", function.step, function.name))
        };
        plan.functions.iter().map(start).collect()
    }

    /// The error follows the function's name.
    fn start(&self, function: &FunctionUse, pipeline: &str) -> Result<Instance, String> {
        let mut secrets = Vec::new();
        let mut value_of =
            |name: &str| self.secrets.value_of(name).inspect(|it| secrets.push(it.clone()));
        let params = fill_secrets(&function.params, &mut value_of)?;
        let setup = Setup {
            function: function.name.function.clone(),
            params,
            secrets,
            inputs: function.inputs.clone(),
            memory_bytes: function.limits.memory_bytes,
            time: function.limits.time.to_duration(),
            journal: self.journal.clone(),
            pipeline: pipeline.into(),
            step: function.step.clone(),
        };
        let cannot_start = |cause: String| format!("cannot start: {cause}");
        let module = self.module(&function.name).map_err(cannot_start)?;
        module.instantiate(&setup).map_err(|error| match error {
            brooklet_sandbox::Error::Parameters(refusal) => refusal,
            other => cannot_start(other.to_string()),
        })
    }

    pub fn module(&self, name: &FunctionName) -> Result<&Module, String> {
        self.modules.get(&(name.module.clone(), name.version)).ok_or_else(|| {
            let module = &name.module;
            let known = distinct(self.modules.keys().map(|(name, _)| name), &self.known_names);
            match name.version.filter(|_| known.contains(&module.as_str())) {
                Some(version) => format!(
                    "the module {module:?} has no version {version}; \
                     leave out \"@{version}\" to use its latest"
                ),
                None => {
                    let others = known.into_iter().filter(|known| known != module);
                    format!("there is no module {module:?}{}", suggest(module, others))
                }
            }
        })
    }
}

fn distinct<'a>(held: impl Iterator<Item = &'a String>, known: &'a [String]) -> Vec<&'a str> {
    let mut names: Vec<&str> = held.chain(known).map(String::as_str).collect();
    names.sort_unstable();
    names.dedup();
    names
}

impl Registry for ModuleSet {
    fn function(&mut self, name: &FunctionName) -> Result<FunctionInfo, String> {
        let functions = self.module(name)?.functions();
        functions.iter().find(|info| info.name == name.function).cloned().ok_or_else(|| {
            let hint = suggest(&name.function, functions.iter().map(|info| info.name.as_str()));
            format!("the module {:?} has no function {:?}{hint}", name.module, name.function)
        })
    }

    fn configure(&mut self, function: &FunctionUse) -> Result<(), String> {
        self.start(function, "").map(drop)
    }

    fn window(&mut self, name: &str) -> Result<Window, String> {
        self.windows.get(name).copied().ok_or_else(|| {
            let mut hint = suggest(name, distinct(self.windows.keys(), &self.known_windows));
            if hint.is_empty() {
                hint = "; register it, or write it inline, as in { tumbling = \"1s\" }".into();
            }
            format!("there is no registered window {}{hint}", quote(name.as_bytes()))
        })
    }
}
