//! A run's final results, beside DuckDB's.

use std::collections::HashMap;
use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rdkafka::Message;
use serde_json::Value;

use super::super::entrants::CHECKOUT;
use super::engines::Run;
use crate::follower::Isolation;

pub(super) fn results(run: &Run<'_>) -> Result<()> {
    let file = tempfile::NamedTempFile::new_in(&run.input.folder)?;
    write_final_results(run, &mut BufWriter::new(file.as_file()))?;
    let mut python = Command::new(format!("{CHECKOUT}/target/tools/duckdb/bin/python"));
    python
        .arg(format!("{CHECKOUT}/bench/nexmark/check.py"))
        .arg(&run.input.folder)
        .arg(file.path());
    python.arg(run.query.duckdb.as_ref().unwrap_or(&run.query.flink));
    let output =
        python.stdin(Stdio::null()).output().context("cannot run DuckDB; bench/run installs it")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

fn write_final_results(run: &Run<'_>, file: &mut impl Write) -> Result<()> {
    let mut write = |value: &[u8]| file.write_all(value).and_then(|()| file.write_all(b"\n"));
    let mut table = HashMap::new();
    run.site.follow(&[run.output()], Isolation::Committed)?.read_to_end(|result| {
        if run.query.key.is_empty() {
            // A table's delete has no value. If it removes a row, that shows as one too many.
            result.payload().map(&mut write).transpose()?;
        } else {
            let key = result.key().context("an update has no key")?;
            table.insert(key.to_vec(), result.payload().map(<[u8]>::to_vec));
        }
        Ok(())
    })?;
    for value in table.values().flatten() {
        let list = run
            .query
            .list
            .as_ref()
            .map(|field| serde_json::from_slice(value).map(|mut it: Value| it[field].take()));
        let Some(Value::Array(rows)) = list.transpose()? else {
            write(value)?;
            continue;
        };
        for (mut row, place) in rows.into_iter().zip(1..) {
            row["place"] = Value::from(place);
            write(row.to_string().as_bytes())?;
        }
    }
    Ok(file.flush()?)
}
