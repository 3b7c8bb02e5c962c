use std::io::Write;

use anyhow::Result;
use halocline_api::SignInLink;

use super::connection::connect;

pub fn main() -> Result<()> {
    let client = connect()?;
    let link: SignInLink = client.post(&["links"], &())?;
    Ok(writeln!(std::io::stdout(), "{}", link.url(client.url()))?)
}
