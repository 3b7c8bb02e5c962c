use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use halocline_api::names::check_path;
use halocline_api::{Client, Field, FileInfo, Response, Uuid};

use super::connection::connect;
use super::{print, progress};

/// The results that are no field and no file: a name on disk, and the route.
const FIXED: &[(&str, &str)] = &[
    ("stdout", "stdout"),
    ("stderr", "stderr"),
    ("history.csv", "history.csv"),
    ("profile.json", "profile"),
    ("report.txt", "report"),
    ("diagnostics.json", "diagnostics"),
    ("kernels.ptx", "ptx"),
    ("program.hcl", "bundle"),
];

#[derive(clap::Args)]
pub struct Args {
    id: Uuid,
    /// A field as NAME.npy, NAME.vti or NAME.png; a file that the job wrote; or stdout, stderr,
    /// history.csv, profile.json, report.txt, diagnostics.json, kernels.ptx or program.hcl
    /// [default: everything, into a folder]
    name: Option<String>,
    /// Where to; `-` is stdout [default: the result's name, or for everything the job's id]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// A part of a field, as in NumPy: 5,10:-10,::4
    #[arg(long, requires = "name", allow_hyphen_values = true)]
    slice: Option<String>,
    /// Only every Nth point of a field, along each axis
    #[arg(long, requires = "name", value_name = "N")]
    stride: Option<String>,
}

pub fn main(args: Args) -> Result<()> {
    let (client, id) = (connect()?, args.id.to_string());
    let fields: Vec<Field> = client.get(&["jobs", &id, "fields"])?;
    let files: Vec<FileInfo> = client.get(&["jobs", &id, "files"])?;
    let Some(mut name) = args.name else {
        return everything(
            &client,
            &id,
            &fields,
            &files,
            &args.output.unwrap_or(id.clone().into()),
        );
    };
    let is_field = |name: &str| fields.iter().any(|field| field.name == name);
    let has_file = |name: &str| files.iter().any(|file| file.name == name);
    if is_field(&name) && !has_file(&name) {
        name += ".npy";
    }
    let query = [("slice", &args.slice), ("stride", &args.stride)];
    let query: Vec<_> =
        query.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?))).collect();
    let route = match FIXED.iter().find(|(file, route)| name == *file || name == *route) {
        _ if !query.is_empty() => vec!["fields", &name],
        _ if has_file(&name) => vec!["files", &name],
        _ if name.rsplit_once('.').is_some_and(|(field, _)| is_field(field)) => {
            vec!["fields", &name]
        }
        Some((_, route)) => vec![*route],
        None => {
            anyhow::bail!("the job has no result named {name:?}: `halocline show {id}` lists them")
        }
    };
    let mut content = client.download(&[&["jobs", &id], &route[..]].concat(), &query)?;
    let plain = Path::new(&name).file_name().unwrap_or_default();
    match args.output.unwrap_or(plain.into()) {
        path if path.as_os_str() == "-" => Ok(io::copy(&mut content, &mut io::stdout()).map(drop)?),
        path if path.is_dir() => save(content, &path.join(plain)),
        path => save(content, &path),
    }
}

fn everything(
    client: &Client,
    id: &str,
    fields: &[Field],
    files: &[FileInfo],
    folder: &Path,
) -> Result<()> {
    let fields = fields.iter().map(|field| ("fields", format!("{}.npy", field.name)));
    for (kind, name) in fields.chain(files.iter().map(|file| ("files", file.name.clone()))) {
        check_path(&name).map_err(anyhow::Error::msg)?;
        save(client.download(&["jobs", id, kind, &name], &[])?, &folder.join(kind).join(name))?;
    }
    for (name, route) in FIXED {
        match client.download(&["jobs", id, route], &[]) {
            Err(error) if error.status() == Some(404) => {}
            content => save(content?, &folder.join(name))?,
        }
    }
    Ok(())
}

/// A download that breaks leaves any earlier file as it was.
fn save(content: Response, path: &Path) -> Result<()> {
    let write = || {
        let bar = progress::transfer(path.display().to_string(), content.content_length());
        let mut content = bar.wrap_read(content);
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Ok(io::copy(&mut content, &mut fs::File::create(path)?).map(drop)?);
        }
        let folder = std::path::absolute(path)?.with_file_name("");
        fs::create_dir_all(&folder)?;
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        io::copy(&mut io::BufReader::with_capacity(1 << 20, &mut content), &mut file)?;
        anyhow::Ok(file.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot save {}", path.display()))?;
    print::line(path.display())
}
