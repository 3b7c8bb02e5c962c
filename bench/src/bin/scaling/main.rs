//! Predicts how runs scale to thousands of GPUs, and checks the model where it can be measured.

mod curves;
mod link;
#[allow(dead_code, reason = "the benchmark uses the rest")]
#[path = "../../measure.rs"]
mod measure;
mod model;
mod plans;

use std::path::PathBuf;

use clap::Parser;

#[derive(Parser)]
struct Args {
    /// Also run this binary on two hosts with a slow link: as root, in the repository's top folder
    #[arg(long, value_name = "PATH")]
    halocline: Option<PathBuf>,
    /// Leave the predictions out
    #[arg(long, requires = "halocline")]
    only_link: bool,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    if !args.only_link {
        curves::print();
    }
    args.halocline.map_or(Ok(()), |path| link::check(&path.canonicalize()?))
}
