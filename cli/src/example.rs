//! `halocline example`: the repository's examples, which travel in the binary.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use include_dir::{Dir, include_dir};

static EXAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../examples");

#[derive(clap::Args)]
pub struct Args {
    /// The example to copy [default: list them]
    #[arg(value_parser = PossibleValuesParser::new(names()))]
    name: Option<String>,
    /// The folder to make [default: the example's name]
    folder: Option<PathBuf>,
    /// List them as a JSON array
    #[arg(long, conflicts_with = "name")]
    json: bool,
}

fn names() -> Vec<&'static str> {
    EXAMPLES.dirs().filter_map(|example| example.path().to_str()).collect()
}

pub fn main(args: Args) -> Result<ExitCode> {
    let Some(name) = args.name else {
        let list = if args.json { serde_json::to_string(&names())? } else { names().join("\n") };
        writeln!(stdout(), "{list}")?;
        return Ok(ExitCode::SUCCESS);
    };
    let example = EXAMPLES.get_dir(&name).expect("clap has checked the name");
    let folder = args.folder.unwrap_or(name.into());
    // A folder that exists may hold an edited copy.
    std::fs::create_dir(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    for file in example.files() {
        let path = folder.join(file.path().strip_prefix(example.path())?);
        std::fs::write(&path, file.contents())
            .with_context(|| format!("cannot write {}", path.display()))?;
        writeln!(stdout(), "{}", path.display())?;
    }
    Ok(ExitCode::SUCCESS)
}
