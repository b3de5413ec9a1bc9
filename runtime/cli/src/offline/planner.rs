//! Plans a pipeline file against the modules on this machine.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use brooklet_control::ModuleSet;
use brooklet_engine::local::{self, Local};
use brooklet_plan::Plan;
use brooklet_plan::definition::{Draft, Problems, Window};
use brooklet_sandbox::{Module, Sandbox, stock, user_cache};

use crate::output::{WrongUsage, counted, note};
use crate::project::{PipelineFile, VarArgs, assignment, module_bytes};

#[derive(clap::Args)]
pub(super) struct PipelineArgs {
    /// A pipeline file, or a folder that holds pipeline.toml
    #[arg(default_value = ".")]
    pipeline: PathBuf,
    #[command(flatten)]
    vars: VarArgs,
    /// Stands in for a module that is registered on a server: a .wasm file, or a Rust or Python project
    #[arg(long = "module", value_name = "NAME=PATH")]
    modules: Vec<String>,
    /// Stands in for a window that is registered on a server, as in day='{"tumbling":"1d"}'
    #[arg(long = "window", value_name = "NAME=JSON")]
    windows: Vec<String>,
}

pub(super) struct Planner {
    pub(super) file: PipelineFile,
    sandbox: Sandbox,
    stand_ins: BTreeMap<String, String>,
    windows: Vec<(String, Window)>,
    /// By name, and by path unless it is a stock module.
    compiled: BTreeMap<(String, Option<PathBuf>), Module>,
}

pub(super) struct Planned {
    pub(super) plan: Arc<Plan>,
    modules: ModuleSet,
}

impl Planner {
    pub(super) fn open(args: &PipelineArgs) -> Result<Planner> {
        let stand_ins = args.modules.iter().map(|module| assignment("--module", module));
        let stand_ins = stand_ins.collect::<Result<_>>()?;
        let windows = args.windows.iter().map(|window| {
            let (name, json) = assignment("--window", window)?;
            let window = Window::from_json(&json)
                .map_err(|problems| WrongUsage(format!("--window {name}: {problems}")))?;
            Ok((name, window))
        });
        Ok(Planner {
            windows: windows.collect::<Result<_>>()?,
            file: PipelineFile::load(&args.pipeline, &args.vars.vars)?,
            sandbox: Sandbox::with_cache(user_cache())?,
            stand_ins,
            compiled: BTreeMap::new(),
        })
    }

    /// Plans the file, or prints its problems and fails.
    pub(super) fn plan(&mut self) -> Result<Planned> {
        match self.try_plan(self.file.draft.clone())? {
            Ok(planned) => Ok(planned),
            Err(problems) => {
                note(self.file.explain(problems.as_slice()));
                let count = counted(problems.as_slice().len(), "problem");
                bail!("{} has {count}", self.file.path.display())
            }
        }
    }

    /// Fails if a module cannot be built. Only the modules that `draft` calls are compiled.
    pub(super) fn try_plan(&mut self, draft: Draft) -> Result<Result<Planned, Problems>> {
        let mut modules = ModuleSet::default();
        let pipeline = &draft.pipeline;
        for name in pipeline.function_names() {
            let listed = pipeline.modules.get(&name.module).map(|path| self.file.dir.join(path));
            let path = self.stand_ins.get(&name.module).map(PathBuf::from).or(listed);
            if let Some(module) = self.compile(&name.module, path.as_deref())? {
                // Versions are a server's: here a pinned name means the local bytes too.
                modules.insert(&name.module, name.version, module);
            }
        }
        let stock = stock::MODULES.iter().map(|(name, _)| (*name).to_owned());
        let own = pipeline.modules.keys().chain(self.stand_ins.keys()).cloned();
        modules.set_known_names(own.chain(stock).collect());
        for (name, window) in &self.windows {
            modules.insert_window(name, *window);
        }
        let plan = Plan::new(draft, &mut modules);
        Ok(plan.map(|plan| Planned { plan: Arc::new(plan), modules }))
    }

    /// The module at `path`, or else the stock module of that name, if there is one.
    fn compile(&mut self, name: &str, path: Option<&Path>) -> Result<Option<Module>> {
        let entry = match self.compiled.entry((name.into(), path.map(Into::into))) {
            Entry::Occupied(entry) => return Ok(Some(entry.get().clone())),
            Entry::Vacant(entry) => entry,
        };
        let compiled = match (path, stock::MODULES.iter().find(|(stock, _)| *stock == name)) {
            (Some(path), _) => self.sandbox.compile(&module_bytes(name, path)?),
            (None, Some((_, bytes))) => self.sandbox.compile(bytes),
            (None, None) => return Ok(None),
        };
        Ok(Some(entry.insert(compiled.with_context(|| format!("module {name:?}"))?).clone()))
    }
}

impl Planned {
    pub(super) fn start(&self, options: local::Options) -> Result<Local> {
        let functions = self.modules.instantiate(&self.plan).map_err(|problem| anyhow!(problem))?;
        Ok(Local::new(Arc::clone(&self.plan), functions, options)?)
    }
}
