//! Earlier copies of the fields, for playback: `NAME@N-SHAPE.npy` is the array as it came from
//! the device the Nth time, thinned. They stay few and small however often the program copies.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use halocline_ir::Ty;

use super::outputs::npy_header;

/// Of one field. At this many, every second one goes, and they come half as often.
const MOST_KEPT: usize = 32;
const MOST_CELLS: u64 = 1 << 18;
/// Only the first arrays to be copied out get snapshots.
const MOST_FIELDS: usize = 8;

#[derive(Default)]
struct Series {
    copies: u64,
    halvings: u32,
    kept: Vec<(u64, PathBuf)>,
    /// An array that is copied once needs no snapshot, so the first waits for a second.
    first: Option<Vec<u8>>,
}

pub struct Snapshots {
    folder: PathBuf,
    series: HashMap<String, Series>,
}

impl Snapshots {
    pub fn new(folder: PathBuf) -> Snapshots {
        Snapshots { folder, series: HashMap::new() }
    }

    pub fn record(&mut self, name: &str, element: Ty, shape: &[u64], cells: &[u8]) -> Result<()> {
        if self.series.len() == MOST_FIELDS && !self.series.contains_key(name) {
            return Ok(());
        }
        let series = self.series.entry(name.into()).or_default();
        let number = series.copies;
        series.copies += 1;
        if !number.is_multiple_of(1 << series.halvings) {
            return Ok(());
        }
        let file = thinned(element, shape, cells)?;
        if series.kept.len() == MOST_KEPT {
            series.halvings += 1;
            let is_between = |kept: &mut (u64, _)| !kept.0.is_multiple_of(1 << series.halvings);
            for (_, path) in series.kept.extract_if(.., is_between) {
                fs::remove_file(path)?;
            }
        }
        let extents: Vec<_> = shape.iter().map(u64::to_string).collect();
        let path = self.folder.join(format!("{name}@{number}-{}.npy", extents.join("x")));
        series.kept.push((number, path.clone()));
        if number == 0 {
            series.first = Some(file);
            return Ok(());
        }
        series.first.take().map(|first| write_whole(&series.kept[0].1, &first)).transpose()?;
        write_whole(&path, &file)
    }
}

/// An agent sends snapshots on while the program runs, so none may be seen half written.
fn write_whole(path: &Path, content: &[u8]) -> Result<()> {
    let partial = path.with_file_name("snapshot.partial");
    fs::write(&partial, content)?;
    Ok(fs::rename(partial, path)?)
}

/// A `.npy` file of every `step`th cell on each axis, for the least power of two that fits.
fn thinned(element: Ty, shape: &[u64], cells: &[u8]) -> Result<Vec<u8>> {
    let thin = |step: u64| shape.iter().map(move |extent| extent.div_ceil(step));
    let mut step = 1;
    while thin(step).product::<u64>() > MOST_CELLS {
        step *= 2;
    }
    let mut file = npy_header(element, &thin(step).collect::<Vec<_>>())?;
    gather(shape, step as usize, cells, &mut file);
    Ok(file)
}

fn gather(shape: &[u64], step: usize, cells: &[u8], into: &mut Vec<u8>) {
    match shape {
        [extent, inner @ ..] if step > 1 => {
            let parts = cells.chunks(cells.len() / *extent as usize);
            parts.step_by(step).for_each(|part| gather(inner, step, part, into));
        }
        _ => into.extend_from_slice(cells),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn snapshots_stay_few_small_and_evenly_spaced() {
        let folder = tempfile::tempdir().unwrap();
        let mut snapshots = Snapshots::new(folder.path().into());
        let cells: Vec<u8> = (0..600 * 1001).map(|at| (at % 251) as u8).collect();
        snapshots.record("once", Ty::U8, &[600, 1001], &cells).unwrap();
        for copy in 0..100 {
            snapshots.record("u", Ty::U8, &[2], &[copy, 0]).unwrap();
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 25);
        for copy in (0..100).step_by(4) {
            let file = fs::read(folder.path().join(format!("u@{copy}-2.npy"))).unwrap();
            assert!(file.ends_with(&[copy, 0]));
        }
        let header = npy_header(Ty::U8, &[300, 501]).unwrap();
        let chosen = (0..300 * 501).map(|at| cells[at / 501 * 2 * 1001 + at % 501 * 2]);
        let expected: Vec<u8> = header.into_iter().chain(chosen).collect();
        assert!(thinned(Ty::U8, &[600, 1001], &cells).unwrap() == expected);
    }
}
