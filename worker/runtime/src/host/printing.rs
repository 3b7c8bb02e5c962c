//! Prints what a region's kernels have logged.

use std::ffi::{CString, c_char};

use anyhow::{Context, Result, bail};
use halocline_ir::{Diagnostic, LOG_WORDS, PrintSite, format_pieces};

use super::Host;

impl Host {
    /// `log` is the start of the log's mapping.
    pub fn print_log(&mut self, log: u64, sites: &[PrintSite]) -> Result<()> {
        let words = |bytes: Vec<u8>| -> Vec<i64> {
            bytes.as_chunks().0.iter().map(|word| i64::from_ne_bytes(*word)).collect()
        };
        let claimed = words(self.fetch(log, 0..8)?)[0] as u64;
        if claimed == 0 {
            return Ok(());
        }
        let words = words(self.fetch(log, 8..8 * (1 + claimed).min(LOG_WORDS))?);
        // Where the log has run full, its last words may belong to no record.
        let longest =
            sites.iter().map(|site| 1 + site.loops.len() + site.arguments).max().unwrap_or(0);
        let spare = if claimed < LOG_WORDS { 0 } else { longest };
        let (mut rest, mut records) = (&words[..], Vec::new());
        while rest.len() > spare {
            let site = sites
                .get(rest[0] as usize)
                .context("a kernel has overwritten the log of `printf`")?;
            let (record, after) = rest
                .split_at_checked(1 + site.loops.len() + site.arguments)
                .context("the log of `printf` is cut short")?;
            let (passes, arguments) = record[1..].split_at(site.loops.len());
            let loops =
                site.loops.iter().zip(passes).flat_map(|(before, pass)| [*before as i64, *pass]);
            records.push((loops.chain([record[0]]).collect::<Vec<i64>>(), site, arguments));
            rest = after;
        }
        records.sort_by(|a, b| a.0.cmp(&b.0));
        for (_, site, arguments) in records {
            if site.is_fatal {
                let test = site.format.replace("%%", "%");
                bail!(
                    Diagnostic::error(format!("the assertion `{test}` fails on the device"))
                        .at(&site.at, "")
                );
            }
            print(&site.format, arguments)?;
        }
        if spare > 0 {
            eprintln!(
                "halocline: {}: a region printed more than its log of {} MiB holds; the rest is lost",
                sites[0].at,
                LOG_WORDS >> 17
            );
        }
        Ok(())
    }
}

/// Through the C library, so that it takes its place among what the host prints.
fn print(format: &str, arguments: &[i64]) -> Result<()> {
    let mut arguments = arguments.iter().copied();
    let mut next = || arguments.next().context("a `printf` lacks an argument");
    for (text, letter) in format_pieces(format) {
        let mut text = text.to_string();
        while letter.is_some() && text.contains('*') {
            text = text.replacen('*', &(next()? as i32).to_string(), 1);
        }
        let text = CString::new(text.split('\0').next().unwrap_or_default())?;
        let piece: *const c_char = text.as_ptr();
        // SAFETY: a piece has at most one conversion, which takes a number of the kind passed.
        unsafe {
            match letter {
                None => libc::printf(piece, 0),
                Some('a' | 'A' | 'e' | 'E' | 'f' | 'F' | 'g' | 'G') => {
                    libc::printf(piece, f64::from_bits(next()? as u64))
                }
                Some('c' | 'd' | 'i' | 'o' | 'u' | 'x' | 'X' | 'p') => libc::printf(piece, next()?),
                Some(letter @ ('r' | 'R')) => {
                    let text = CString::new(listed(f64::from_bits(next()? as u64), letter == 'R'))?;
                    libc::printf(c"%s".as_ptr(), text.as_ptr())
                }
                Some(other) => bail!("`%{other}` cannot be printed from the device"),
            };
        }
    }
    Ok(())
}

/// A real as gfortran's `print *` writes it, which a format asks for with `%r`, or `%R` for a double.
fn listed(value: f64, is_double: bool) -> String {
    let (width, digits, exponent_digits) = if is_double { (26, 17, 3) } else { (17, 9, 2) };
    let scientific = format!("{value:.*e}", digits - 1);
    let parts = scientific.split_once('e').and_then(|it| Some((it.0, it.1.parse::<i64>().ok()?)));
    let text = match parts {
        None => scientific.replace("inf", "Infinity"),
        Some((_, exponent)) if (-1..digits as i64).contains(&exponent) => {
            let decimals = (digits as i64 - 1 - exponent) as usize;
            let point = if decimals == 0 { "." } else { "" };
            format!("{value:.decimals$}{point}{}", " ".repeat(exponent_digits + 2))
        }
        Some((mantissa, exponent)) => format!("{mantissa}E{exponent:+00$}", exponent_digits + 1),
    };
    format!("{text:>width$}")
}
