use anyhow::Result;
use halocline_api::Uuid;

use super::connection::connect;

#[derive(clap::Args)]
pub struct Args {
    #[arg(required = true, value_name = "ID")]
    ids: Vec<Uuid>,
}

pub fn main(args: Args) -> Result<()> {
    let client = connect()?;
    Ok(args.ids.iter().try_for_each(|id| client.delete(&["jobs", &id.to_string()]))?)
}
