//! Tables and JSON on stdout.

use std::io::{Write, stdout};

use anyhow::Result;
use chrono::{DateTime, Utc};

#[derive(clap::Args)]
pub struct Format {
    /// Print JSON, as the API gives it
    #[arg(long)]
    pub json: bool,
}

impl Format {
    pub fn show(
        &self,
        value: &impl serde::Serialize,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Result<()> {
        if self.json { line(serde_json::to_string_pretty(value)?) } else { table(rows) }
    }
}

pub fn line(text: impl std::fmt::Display) -> Result<()> {
    Ok(writeln!(stdout(), "{text}")?)
}

/// A cell may hold another user's text, which must not steer the terminal.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> Result<()> {
    let mut table = tabwriter::TabWriter::new(stdout());
    for row in rows {
        let cells: Vec<_> = row.iter().map(|cell| cell.replace(char::is_control, " ")).collect();
        writeln!(table, "{}", cells.join("\t").trim_end())?;
    }
    Ok(table.flush()?)
}

macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(super) use row;

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub fn time(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}
