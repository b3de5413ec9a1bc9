//! Where the engine's output goes: stdout, the files for rejected records, and the summary.

use std::fs::File;
use std::io::{self, BufWriter, StdoutLock, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use brooklet_engine::{Output, ReadAt, Rejected, TaskError};
use brooklet_plan::definition::{OnError, Pipeline};
use brooklet_record::batch::Batch;
use brooklet_record::{Record, RecordLine};

use super::Args;
use super::progress::Progress;
use super::summary::Summary;
use crate::output::{OutputFormat, Whereabouts, WrongUsage, write_record};

pub(super) struct Results<'a> {
    args: &'a Args,
    pipeline: &'a Pipeline,
    progress: &'a Progress,
    stdout: BufWriter<StdoutLock<'static>>,
    late: Option<RejectFile>,
    dead_letters: Option<RejectFile>,
    pub(super) summary: Summary,
}

impl<'a> Results<'a> {
    pub(super) fn new(
        args: &'a Args,
        pipeline: &'a Pipeline,
        progress: &'a Progress,
    ) -> Result<Results<'a>> {
        let late = args.late.as_deref().map(RejectFile::create).transpose()?;
        let dead_letters = args.dead_letters.as_deref().map(RejectFile::create).transpose()?;
        if let Some((late, dead_letters)) = late.as_ref().zip(dead_letters.as_ref())
            && late.identity().is_some_and(|file| Some(file) == dead_letters.identity())
        {
            bail!(WrongUsage("--late and --dead-letters name one file; give each its own".into()));
        }
        let stdout = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        let summary = Summary::default();
        Ok(Results { args, pipeline, progress, stdout, late, dead_letters, summary })
    }

    /// Makes one call to the engine, and takes all that it emits.
    pub(super) fn collect(
        &mut self,
        call: impl FnOnce(&mut dyn FnMut(Output)) -> Result<(), TaskError>,
    ) -> Result<()> {
        let mut written = Ok(());
        let called = call(&mut |output| {
            if written.is_ok() {
                written = self.take(&output);
            }
        });
        written.and(called.map_err(Into::into))
    }

    fn take(&mut self, output: &Output) -> Result<()> {
        for (step, batch) in &output.traces {
            for row in batch.rows() {
                let line = serde_json::to_string(&RecordLine::from(row))?;
                self.progress.note(format_args!("trace {step}: {line}"));
            }
        }
        for (sink, batch) in &output.sinks {
            self.summary.add_written(batch);
            self.print(&self.pipeline.sinks[*sink].name, batch)?;
        }
        for late in &output.late {
            self.summary.add_late(late);
            self.late.iter_mut().try_for_each(|file| file.write(late))?;
        }
        output.failed.iter().try_for_each(|failed| self.fail(failed))
    }

    fn print(&mut self, sink: &str, batch: &Batch) -> io::Result<()> {
        if !self.args.sink.is_empty() && !self.args.sink.iter().any(|chosen| chosen == sink) {
            return Ok(());
        }
        let whereabouts = Whereabouts { sink: Some(sink), ..Whereabouts::default() };
        self.progress.make_room(|must_flush| {
            for row in batch.rows() {
                write_record(&mut self.stdout, self.args.output_format, row, whereabouts)?;
            }
            if must_flush { self.stdout.flush() } else { Ok(()) }
        })
    }

    fn fail(&mut self, failed: &Rejected) -> Result<()> {
        self.summary.add_failure(failed);
        match &mut self.dead_letters {
            Some(file) if !failed.skipped => file.write(failed),
            _ => Ok(()),
        }
    }

    /// A row that never reached the engine fails as a record of its source would.
    pub(super) fn unreadable(
        &mut self,
        source: usize,
        (file, partition, line): (&str, u32, u64),
        bytes: Vec<u8>,
        reason: String,
    ) -> Result<()> {
        self.summary.read += 1;
        self.fail(&Rejected {
            step: self.pipeline.sources[source].name.clone(),
            reason,
            origin: Some(ReadAt { topic: file.into(), partition, offset: line as i64 }),
            skipped: self.pipeline.on_error == OnError::Skip,
            record: Record { value: Some(bytes), ..Record::default() },
            ..Rejected::default()
        })?;
        if self.pipeline.on_error == OnError::Halt {
            bail!("{file}:{line} cannot be read, and the pipeline has on_error = \"halt\"");
        }
        Ok(())
    }

    pub(super) fn notes(&self, file: &str, notes: &[String]) {
        notes.iter().for_each(|note| self.progress.note(format_args!("note: {file}: {note}")));
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.late.iter_mut().chain(&mut self.dead_letters).try_for_each(RejectFile::flush)?;
        Ok(self.stdout.flush()?)
    }
}

/// Late records or dead letters, in the `records` format, so that they can be read in again.
struct RejectFile {
    path: PathBuf,
    file: BufWriter<File>,
}

impl RejectFile {
    fn create(path: &Path) -> Result<RejectFile> {
        let file = File::create(path).map_err(|error| unwritable(path, &error))?;
        Ok(RejectFile { path: path.into(), file: BufWriter::new(file) })
    }

    fn identity(&self) -> Option<(u64, u64)> {
        let metadata = self.file.get_ref().metadata().ok()?;
        metadata.is_file().then(|| (metadata.dev(), metadata.ino()))
    }

    fn write(&mut self, rejected: &Rejected) -> Result<()> {
        let record = rejected.to_record(usize::MAX);
        write_record(&mut self.file, OutputFormat::Records, record.row(), Whereabouts::default())
            .map_err(|error| unwritable(&self.path, &error))
    }

    fn flush(&mut self) -> Result<()> {
        self.file.flush().map_err(|error| unwritable(&self.path, &error))
    }
}

/// Keeps only the error's text: a closed pipe here loses records, and must not end the run quietly.
fn unwritable(path: &Path, error: &io::Error) -> anyhow::Error {
    anyhow!("{} cannot be written: {error}", path.display())
}
