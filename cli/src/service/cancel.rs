use anyhow::Result;
use halocline_api::Uuid;

use super::connection::connect;
use super::print;

#[derive(clap::Args)]
pub struct Args {
    #[arg(required = true, value_name = "ID")]
    ids: Vec<Uuid>,
}

pub fn main(args: Args) -> Result<()> {
    let client = connect()?;
    args.ids.into_iter().try_for_each(|id| match client.cancel(id)?.state {
        state if state.is_final() => print::line(format_args!("{id} {state}")),
        _ => print::line(format_args!("{id} stopping")),
    })
}
