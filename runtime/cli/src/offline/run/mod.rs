//! `brooklet run`: the real engine and modules over files.

mod ahead;
mod args;
mod merge;
mod progress;
mod results;
mod summary;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use brooklet_engine::local::{self, Local};
use brooklet_plan::definition::Pipeline;
use brooklet_record::text::suggest;
use brooklet_record::time::Time;

use self::ahead::ReadAhead;
use self::merge::{Input, now};
use self::progress::Progress;
use self::results::Results;
use super::input::{name_of, source_and_file};
use super::planner::Planner;
use crate::output::{OutputFormat, WrongUsage, is_closed_pipe};
use crate::project::PipelineFile;

pub(crate) use self::args::Args;

/// A file, or `-`, with the index of the source that reads it.
type Assigned = (usize, String);

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let mut planner = Planner::open(&args.pipeline)?;
    let planned = planner.plan()?;
    let plan = &planned.plan;
    check_names(args, &plan.pipeline)?;
    let files = assign_files(args, &planner.file)?;
    protect_inputs(args, &planner.file.path, &files)?;
    let options = local::Options { tasks: 1, now: now(), traced: args.trace.clone() };
    let mut local = planned.start(options)?;

    let progress = Progress::over(files.iter().map(|(_, path)| size_of_file(path)));
    let mut inputs = open_inputs(args, &plan.pipeline, &files, &mut local, &progress)?;
    let mut unread = Vec::new();
    for (index, source) in plan.pipeline.sources.iter().enumerate() {
        if !files.iter().any(|(reader, _)| *reader == index) {
            let name = &source.name;
            progress.note(format_args!("note: source {name:?} has no --input {name}=FILE"));
            unread.push(local.add_partition(index, source.subscription.as_str(), 0));
        }
    }
    if plan.pipeline.sinks.len() > 1
        && args.sink.is_empty()
        && args.output_format == OutputFormat::Values
    {
        progress.note("note: --sink NAME or --output-format records tells the sinks apart");
    }
    let mut results = Results::new(args, &plan.pipeline, &progress)?;

    let feed_everything = || {
        for feed in unread {
            results.collect(|emit| local.end_partition(feed, emit))?;
        }
        for (index, round) in plan.loading_rounds().iter().enumerate() {
            if index > 0 {
                // A table that is an aggregate gives its rows only at a commit.
                results.collect(|emit| local.commit(emit))?;
            }
            let of_round = inputs.extract_if(.., |input| round.contains(&input.source)).collect();
            merge::feed(of_round, &mut local, &mut results)?;
        }
        results.collect(|emit| local.finish(emit))
    };
    let outcome = feed_everything();
    let outcome = outcome.and(results.flush());
    progress.clear();
    if outcome.as_ref().is_err_and(is_closed_pipe) {
        return Ok(ExitCode::SUCCESS);
    }
    let is_acceptable = results.summary.report(args, &plan.pipeline, &local, outcome);
    Ok(if is_acceptable { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn check_names(args: &Args, pipeline: &Pipeline) -> Result<()> {
    let sources = pipeline.sources.iter().map(|source| source.name.as_str());
    let steps: Vec<&str> = sources.chain(pipeline.steps.iter().map(|step| &*step.name)).collect();
    let sinks: Vec<&str> = pipeline.sinks.iter().map(|sink| sink.name.as_str()).collect();
    for (what, given, known) in
        [("source or step", &args.trace, steps), ("sink", &args.sink, sinks)]
    {
        if let Some(name) = given.iter().find(|name| !known.contains(&name.as_str())) {
            bail!(WrongUsage(format!("there is no {what} {name:?}{}", suggest(name, known))));
        }
    }
    Ok(())
}

fn assign_files(args: &Args, file: &PipelineFile) -> Result<Vec<Assigned>> {
    let pipeline = &file.draft.pipeline;
    let (arguments, base) = match &args.input[..] {
        [] => (&pipeline.dev.input, file.dir.as_path()),
        _ => (&args.input, Path::new("")),
    };
    let mut files = Vec::new();
    for argument in arguments {
        let (source, path) = source_and_file(pipeline, argument)?;
        let path = if path == "-" { path.into() } else { base.join(path).display().to_string() };
        files.push((source, path));
    }
    if files.is_empty() {
        bail!(WrongUsage("name what to read with --input FILE, or --input - for stdin".into()));
    }
    if files.iter().filter(|(_, path)| path == "-").count() > 1 {
        bail!(WrongUsage("stdin can be read only once; give - to one source".into()));
    }
    Ok(files)
}

fn metadata(path: &str) -> Option<fs::Metadata> {
    fs::metadata(if path == "-" { "/dev/stdin" } else { path }).ok()
}

/// None for a pipe or a terminal.
fn size_of_file(path: &str) -> Option<u64> {
    metadata(path).filter(fs::Metadata::is_file).map(|metadata| metadata.len())
}

/// Refuses to write over anything that is being read, under whatever name.
fn protect_inputs(args: &Args, pipeline: &Path, files: &[Assigned]) -> Result<()> {
    let identity = |file: fs::Metadata| file.is_file().then(|| (file.dev(), file.ino()));
    let inputs = files.iter().filter_map(|(_, path)| metadata(path));
    let read: Vec<_> = inputs.chain(fs::metadata(pipeline)).filter_map(identity).collect();
    for (flag, path) in [("--late", &args.late), ("--dead-letters", &args.dead_letters)] {
        if let Some(path) = path
            && fs::metadata(path).ok().and_then(identity).is_some_and(|id| read.contains(&id))
        {
            let path = path.display();
            bail!(WrongUsage(format!(
                "{flag} would overwrite the input {path}; name another file"
            )));
        }
    }
    Ok(())
}

fn open_inputs(
    args: &Args,
    pipeline: &Pipeline,
    files: &[Assigned],
    local: &mut Local,
    progress: &Progress,
) -> Result<Vec<Input>> {
    let mut inputs: Vec<Input> = Vec::new();
    for (source, path) in files {
        let name = name_of(path);
        let watch = |bytes| progress.watch(bytes);
        let mut reader = args.files.open_for(path, pipeline, &pipeline.sources[*source], watch)?;
        let ahead = if args.sort {
            let mut latest = Time::NONE;
            let time_of =
                |record: &_| local.times_of(*source, &[(0, Clone::clone(record))], &mut latest)[0];
            let sorted = brooklet_files::sort_by_time(reader.by_ref(), time_of)?;
            ReadAhead::start(sorted, move |_| reader.notes().to_vec())?
        } else {
            ReadAhead::start(reader, |reader| reader.notes().to_vec())?
        };
        let partition = inputs.iter().filter(|input| input.source == *source).count() as u32;
        let feed = local.add_partition(*source, name, partition);
        let is_live = !args.sort && size_of_file(path).is_none();
        inputs.push(Input::new(name, *source, partition, feed, ahead, is_live));
    }
    Ok(inputs)
}
