//! `halocline-generator FOLDER FIRST_SEED COUNT` writes program folders, to run on another host.

use std::path::Path;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [folder, first, count] = &args[..] else {
        bail!("usage: halocline-generator FOLDER FIRST_SEED COUNT");
    };
    (first.parse::<u64>()?..).take(count.parse()?).try_for_each(|seed| {
        halocline_generator::write_folder(seed, &Path::new(folder).join(format!("random_{seed}")))
    })
}
