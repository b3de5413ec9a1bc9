//! `--limit`, which every command takes.

use anyhow::Result;
use brooklet_record::limits::{Assignment, SETTINGS};

use crate::output::WrongUsage;

const VARIABLE: &str = "BROOKLET_LIMIT";

#[derive(clap::Args)]
pub(crate) struct LimitArgs {
    /// Raises or lowers a limit of this process; `brooklet --help` lists them [env: BROOKLET_LIMIT]
    #[arg(long = "limit", global = true, value_name = "NAME=VALUE", value_delimiter = ',')]
    #[arg(display_order = 900)]
    limit_settings: Vec<Assignment>,
}

impl LimitArgs {
    /// Reads the variable itself, because clap would ignore all of it once one flag is given.
    pub(crate) fn apply(self) -> Result<()> {
        let listed = std::env::var_os(VARIABLE).unwrap_or_default();
        for text in listed.to_string_lossy().split(',').filter(|text| !text.trim().is_empty()) {
            let wrong = |problem| WrongUsage(format!("{VARIABLE}: {problem}"));
            text.parse::<Assignment>().map_err(wrong)?.apply();
        }
        self.limit_settings.into_iter().for_each(Assignment::apply);
        Ok(())
    }
}

/// For the help.
pub(crate) fn defaults() -> String {
    let rows =
        SETTINGS.iter().map(|limit| format!("\n  {:<20}{}", limit.name(), limit.default_value()));
    format!("Limits, and their defaults:{}", rows.collect::<String>())
}
