//! How a command finds the service: two variables, which `serve` writes to `client.env`.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use halocline_api::{Client, Error};

pub const DEFAULT_DATA: &str = "halocline-data";
pub const FILE: &str = "client.env";
const URL: &str = "HALOCLINE_URL";
const TOKEN: &str = "HALOCLINE_TOKEN";

/// With neither variable set, it is the service that `serve` starts in this folder by default.
pub fn connect() -> Result<Client> {
    let data = Path::new(DEFAULT_DATA);
    let (url, token) = match (std::env::var(URL).ok(), std::env::var(TOKEN).ok()) {
        (None, None) => (saved(data, URL), saved(data, TOKEN)),
        set => set,
    };
    let unset =
        |name| format!("{name} is not set: source the {FILE} that `halocline serve` writes");
    Ok(Client::new(&url.with_context(|| unset(URL))?, token.with_context(|| unset(TOKEN))?.trim())?)
}

fn saved(data: &Path, name: &str) -> Option<String> {
    let text = fs::read_to_string(data.join(FILE)).ok()?;
    text.lines().find_map(|line| line.strip_prefix(&format!("export {name}="))).map(str::to_owned)
}

pub fn saved_token(data: &Path) -> Option<String> {
    saved(data, TOKEN)
}

/// The file appears whole, and only its owner can read it.
pub fn save(data: &Path, url: &str, token: &str) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(data)?;
    write!(file, "export {URL}={url}\nexport {TOKEN}={token}\n")?;
    file.persist(data.join(FILE))?;
    Ok(())
}

/// Repeats a call that is safe to repeat, for `patience`, while the server is out of reach.
pub fn persist<T>(
    patience: Duration,
    mut call: impl FnMut() -> Result<T, Error>,
) -> Result<T, Error> {
    let mut since = None;
    loop {
        match call() {
            Err(error)
                if error.is_transient()
                    && since.get_or_insert_with(Instant::now).elapsed() < patience =>
            {
                std::thread::sleep(Duration::from_millis(500));
            }
            result => return result,
        }
    }
}
