//! A catalog as SQL text, through each database's own tools.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::text_for;
use super::topics::id_of;
use crate::harness::{Site, run};

/// Stands for the module's bytes, which the fixtures hold once.
const MODULE: &str = "{{cabs.wasm}}";

pub(super) fn use_sqlite(site: &mut Site) {
    site.database = format!("sqlite://{}", site.path("catalog.db").display());
}

fn sqlite_file(site: &Site) -> Option<&str> {
    site.database.strip_prefix("sqlite://")
}

fn file_name(site: &Site) -> &'static str {
    if sqlite_file(site).is_some() { "sqlite.sql" } else { "postgres.sql" }
}

fn execute(site: &Site, sql: &str) -> String {
    match sqlite_file(site) {
        Some(file) => run(Command::new("sqlite3").args(["-bail", file]), sql),
        None => run(Command::new("psql").args([&site.database, "-Xqv", "ON_ERROR_STOP=1"]), sql),
    }
}

fn module_in_hex(release: &Path) -> String {
    fs::read(release.join("cabs.wasm")).unwrap().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The topics must have been put back, as a revision notes its source's id.
pub(super) fn load(site: &Site, release: &Path) {
    let (mut sql, source) = (text_for(site, release, file_name(site)), site.topic("rides"));
    if let Some((_, rest)) = sql.split_once(&format!(r#""{source}":{{"id":""#)) {
        sql = sql.replace(rest.split_once('"').unwrap().0, &id_of(site, &source));
    }
    execute(site, &sql.replace(MODULE, &module_in_hex(release)));
}

/// Leaves out the stock modules, which are large, and which a node registers when it starts.
pub(super) fn dump(site: &Site, release: &Path) -> String {
    execute(
        site,
        "DELETE FROM modules WHERE name <> 'cabs';
         DELETE FROM module_bytes WHERE sha256 NOT IN (SELECT sha256 FROM modules);",
    );
    let flags = ["--no-owner", "--no-privileges", "--column-inserts", &site.database];
    let sql = match sqlite_file(site) {
        Some(_) => execute(site, ".dump"),
        None => run(Command::new("pg_dump").args(flags), ""),
    };
    // These belong to one version of pg_dump, and another's psql may refuse them.
    let is_kept = |line: &&str| !["\\", "SET "].iter().any(|start| line.starts_with(start));
    let lines = sql.lines().filter(is_kept);
    let sql: String = lines.map(|line| format!("{line}\n")).collect();
    let module = module_in_hex(release);
    assert!(sql.contains(&module));
    sql.replace(&module, MODULE)
}
