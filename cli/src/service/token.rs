use std::time::Duration;

use anyhow::Result;
use halocline_api::{NewToken, Role, Token, User, UserSettings, Uuid};

use super::connection::connect;
use super::print::{self, Format, row};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a token and print it. It is never shown again
    Create {
        /// Whose; an admin may name anyone, and a new name adds a user [default: yours]
        user: Option<String>,
        /// Also give the user this role: user, admin or agent
        #[arg(long, requires = "user")]
        role: Option<Role>,
        /// What it is for
        #[arg(long, default_value = "")]
        label: String,
        /// How long it works, such as 90d [default: until it is revoked]
        #[arg(long, value_parser = humantime::parse_duration, value_name = "TIME")]
        expires: Option<Duration>,
    },
    /// List your tokens, or as an admin everyone's
    List(Format),
    /// Make a token stop working
    Revoke { id: Uuid },
}

pub fn main(args: Args) -> Result<()> {
    let client = connect()?;
    match args.command {
        Command::Create { user, role, label, expires } => {
            if let Some(name) = &user
                && (role.is_some() || client.get::<User>(&["me"])?.role == Role::Admin)
            {
                client.put::<User>(
                    &["users", name],
                    &UserSettings { role, ..UserSettings::default() },
                )?;
            }
            let expires_in_seconds = expires.map(|time| time.as_secs().try_into()).transpose()?;
            let token: Token =
                client.post(&["tokens"], &NewToken { user, label, expires_in_seconds })?;
            print::line(token.secret.unwrap_or_default())
        }
        Command::List(format) => {
            let tokens: Vec<Token> = client.get(&["tokens"])?;
            let describe = |token: &Token| {
                let expires = print::or_dash(token.expires_at.map(print::time));
                row![token.id, token.user, print::time(token.created_at), expires, token.label]
            };
            let header = row!["ID", "USER", "MADE", "EXPIRES", "LABEL"];
            format.show(&tokens, [header].into_iter().chain(tokens.iter().map(describe)))
        }
        Command::Revoke { id } => Ok(client.delete(&["tokens", &id.to_string()])?),
    }
}
