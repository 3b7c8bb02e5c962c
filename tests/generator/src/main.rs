//! `halocline-generator FOLDER FIRST_SEED COUNT [fortran]` writes program folders, to run on another host.

use std::path::Path;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let is_fortran = args.last().is_some_and(|it| it == "fortran");
    let [folder, first, count] = &args[..args.len() - usize::from(is_fortran)] else {
        bail!("usage: halocline-generator FOLDER FIRST_SEED COUNT [fortran]");
    };
    (first.parse::<u64>()?..).take(count.parse()?).try_for_each(|seed| {
        halocline_generator::write_folder(
            seed,
            is_fortran,
            &Path::new(folder).join(format!("random_{seed}")),
        )
    })
}
