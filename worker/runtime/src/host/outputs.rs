//! The results folder: the history of every reduction, and each array's last host copy.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use halocline_ir::{Span, Ty, Value};
use rustc_hash::FxHashMap;

use super::present::Mapping;
use super::snapshots::Snapshots;

const FLUSH_EVERY: Duration = Duration::from_millis(100);

struct Field {
    file: File,
    /// The host memory that the file mirrors, and its shape.
    mirrors: (Range<u64>, Vec<u64>),
    header_bytes: u64,
}

pub struct Outputs {
    fields_folder: PathBuf,
    fields: HashMap<String, Field>,
    snapshots: Snapshots,
    history: BufWriter<File>,
    steps: FxHashMap<(&'static str, &'static Span), u64>,
    began: Instant,
    flushed: Instant,
}

#[derive(serde::Serialize)]
struct HistoryLine<'a> {
    name: &'a str,
    at: String,
    step: u64,
    seconds: f64,
    value: f64,
}

impl Outputs {
    pub fn create(folder: &Path) -> Result<Outputs> {
        let fields_folder = std::path::absolute(folder)?.join("fields");
        let history = fs::create_dir_all(&fields_folder)
            .and_then(|()| File::create(folder.join("history.jsonl")));
        let history = BufWriter::new(
            history.with_context(|| format!("cannot write results to {}", folder.display()))?,
        );
        let (began, flushed) = (Instant::now(), Instant::now());
        Ok(Outputs {
            snapshots: Snapshots::new(fields_folder.clone()),
            fields_folder,
            fields: HashMap::new(),
            history,
            steps: FxHashMap::default(),
            began,
            flushed,
        })
    }

    /// A reduction with no name only carries a scalar out of a kernel.
    pub fn reduction(&mut self, name: &'static str, at: &'static Span, value: Value) -> Result<()> {
        if name.is_empty() {
            return Ok(());
        }
        let step = self.steps.entry((name, at)).or_default();
        let seconds = self.began.elapsed().as_secs_f64();
        let line =
            HistoryLine { name, at: at.to_string(), step: *step, seconds, value: value.as_f64() };
        *step += 1;
        serde_json::to_writer(&mut self.history, &line)?;
        self.history.write_all(b"\n")?;
        self.flush_now_and_then()
    }

    pub fn flush_now_and_then(&mut self) -> Result<()> {
        if self.flushed.elapsed() < FLUSH_EVERY { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.flushed = Instant::now();
        self.history.flush().context("cannot write the history")
    }

    /// Records that these runs of an array's `contents` have just come from the device.
    pub fn field(
        &mut self,
        name: &str,
        mapping: &Mapping,
        contents: &[u8],
        runs: &[Range<u64>],
    ) -> Result<()> {
        let Some(element) = mapping.element.filter(|&ty| ty != Ty::Ptr) else { return Ok(()) };
        let safe = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '.' };
        let name: String = name.replace("->", ".").chars().map(safe).take(200).collect();
        let name = name.trim_matches('.');
        let mirrors = (mapping.host.clone(), shape(mapping, element));
        // After a smaller copy, most of what the host has is stale.
        let is_most = 2 * runs.iter().map(|run| run.end - run.start).sum::<u64>() > mapping.bytes();
        let mut write = || -> Result<()> {
            if is_most {
                self.snapshots.record(name, element, &mirrors.1, contents)?;
            }
            if let Some(field) = self.fields.get(name).filter(|field| field.mirrors == mirrors) {
                for run in runs {
                    field.file.write_all_at(
                        &contents[run.start as usize..run.end as usize],
                        field.header_bytes + run.start,
                    )?;
                }
                return Ok(());
            }
            let header = npy_header(element, &mirrors.1)?;
            let mut file = File::create(self.fields_folder.join(format!("{name}.npy")))?;
            file.write_all(&header)?;
            file.write_all(contents)?;
            self.fields.insert(
                name.into(),
                Field { file, mirrors: mirrors.clone(), header_bytes: header.len() as u64 },
            );
            Ok(())
        };
        write().with_context(|| format!("cannot write the field `{name}`"))
    }
}

/// One dimension, unless the strides divide the mapping evenly.
fn shape(mapping: &Mapping, element: Ty) -> Vec<u64> {
    let sizes: Vec<u64> =
        [mapping.bytes()].into_iter().chain(mapping.strides.iter().copied()).collect();
    let even = sizes.windows(2).all(|pair| pair[1] > 0 && pair[0].is_multiple_of(pair[1]));
    if even && mapping.strides.last() == Some(&element.bytes().into()) {
        sizes.windows(2).map(|pair| pair[0] / pair[1]).collect()
    } else {
        vec![mapping.bytes() / u64::from(element.bytes())]
    }
}

/// Version 1.0 of NumPy's format. The cells that follow are the host's memory as it is.
pub fn npy_header(element: Ty, shape: &[u64]) -> Result<Vec<u8>> {
    let kind = match element {
        Ty::Bool => 'b',
        _ if element.is_float() => 'f',
        _ if element.is_signed() => 'i',
        _ => 'u',
    };
    let order = if element.bytes() == 1 { '|' } else { '<' };
    let lengths: String = shape.iter().map(|length| format!("{length}, ")).collect();
    let text = format!(
        "{{'descr': '{order}{kind}{}', 'fortran_order': False, 'shape': ({lengths}), }}",
        element.bytes()
    );
    let width = (text.len() + 11).next_multiple_of(64) - 11;
    let length = u16::try_from(width + 1)?.to_le_bytes();
    Ok([b"\x93NUMPY\x01\x00", &length[..], format!("{text:width$}\n").as_bytes()].concat())
}
