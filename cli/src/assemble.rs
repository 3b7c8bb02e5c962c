//! The assembler that a rank starts for a long text of PTX, which it reads from stdin.

use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The kind of GPU, such as sm_90
    architecture: String,
    /// The file for its code
    #[arg(short)]
    output: PathBuf,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let mut source = Vec::new();
    std::io::stdin().read_to_end(&mut source)?;
    std::fs::write(args.output, halocline_runtime::assemble_ptx(&source, &args.architecture)?)?;
    Ok(ExitCode::SUCCESS)
}
