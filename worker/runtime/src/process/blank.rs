//! Finds the pages that hold zeros because nothing has ever touched them.
//!
//! The program need not have memory for such pages, and reading them would make it.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rangemap::RangeSet;

use super::guards::{PAGE, pages_of, parts};

/// The bits of an entry of `pagemap` that say that its page is in memory, or in swap.
const HAS_CONTENTS: u64 = 0b11 << 62;
const ENTRIES_AT_ONCE: u64 = 1 << 13;

/// The blank pages that these bytes lie in. A kernel that keeps its tables to itself has none.
pub fn among(bytes: &RangeSet<u64>) -> RangeSet<u64> {
    let find = || -> io::Result<_> {
        let anonymous = anonymous(&String::from_utf8_lossy(&fs::read("/proc/self/maps")?));
        let (table, mut blank) = (File::open("/proc/self/pagemap")?, RangeSet::new());
        for pages in bytes.iter().flat_map(|run| parts(&anonymous, &pages_of(run))) {
            blank.extend(without_contents(&table, pages)?);
        }
        Ok(blank)
    };
    find().unwrap_or_default()
}

/// The private mappings of no file. An absent page of any other has its contents elsewhere.
fn anonymous(maps: &str) -> RangeSet<u64> {
    let of_line = |line: &str| {
        let fields = Vec::from_iter(line.split_whitespace().take(5));
        let [addresses, access, _, _, inode] = fields[..] else { return None };
        let (start, end) = addresses.split_once('-')?;
        let address = |digits| u64::from_str_radix(digits, 16).ok();
        (access.ends_with('p') && inode == "0").then_some(address(start)?..address(end)?)
    };
    maps.lines().filter_map(of_line).collect()
}

fn without_contents(table: &impl FileExt, pages: Range<u64>) -> io::Result<Vec<Range<u64>>> {
    let (mut found, mut start, mut entries) = (Vec::new(), pages.start, Vec::new());
    while start < pages.end {
        entries.resize(ENTRIES_AT_ONCE.min((pages.end - start) / *PAGE) as usize, [0; 8]);
        table.read_exact_at(entries.as_flattened_mut(), start / *PAGE * 8)?;
        let is_blank = |entry: &[u8; 8]| u64::from_ne_bytes(*entry) & HAS_CONTENTS == 0;
        for run in entries.chunk_by(|a, b| is_blank(a) == is_blank(b)) {
            let end = start + run.len() as u64 * *PAGE;
            found.extend(is_blank(&run[0]).then_some(start..end));
            start = end;
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_page_in_swap_is_not_blank() {
        let mut table = tempfile::tempfile().unwrap();
        let entries = [0, 1 << 63, 0, 1 << 55, 1 << 62, 0u64];
        table.write_all(entries.map(u64::to_ne_bytes).as_flattened()).unwrap();
        let pages = |numbers: Range<u64>| numbers.start * *PAGE..numbers.end * *PAGE;
        assert_eq!(without_contents(&table, pages(1..6)).unwrap(), [pages(2..4), pages(5..6)]);
    }

    #[test]
    fn only_private_memory_of_no_file_is_anonymous() {
        let maps = "1000-2000 rw-p 00000000 00:00 0      [heap]\n\
                    2000-3000 ---p 00000000 00:00 0\n\
                    3000-4000 rw-p 00000000 fe:00 912    /data/a field\n\
                    4000-5000 rw-s 00000000 00:01 0      /SYSV00000000 (deleted)\n";
        assert_eq!(anonymous(maps), RangeSet::from_iter(Some(0x1000..0x3000)));
    }

    #[test]
    fn memory_is_blank_until_it_is_written() {
        let mut memory = vec![0u8; 256 << 20];
        let at = |offset: u64| memory.as_ptr() as u64 + (offset << 20);
        let (all, written, left) = (at(0)..at(256), at(100), at(200));
        memory[100 << 20] = 1;
        std::hint::black_box(&memory);
        let blank = among(&RangeSet::from_iter(Some(all)));
        assert!(!blank.contains(&written) && blank.contains(&left));
    }
}
