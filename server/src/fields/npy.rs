//! NumPy's file format, version 1.0, for little-endian arrays in C order.

use serde::{Deserialize, Serialize};

/// A header ends within this many bytes.
pub const HEADER_BYTES: usize = 4096;
const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub dtype: String,
    pub element_bytes: u64,
    pub shape: Vec<u64>,
    /// Where the first element is.
    pub start: u64,
}

impl Layout {
    /// Reads the header at the start of a file of `bytes` bytes. A job can write any file, so
    /// this accepts only a header that describes exactly the rest.
    pub fn parse(head: &[u8], bytes: u64) -> Option<Layout> {
        let (length, rest) = head.strip_prefix(MAGIC)?.split_first_chunk()?;
        let length = usize::from(u16::from_le_bytes(*length));
        let text = str::from_utf8(rest.get(..length)?).ok()?.replace([' ', '\n'], "");
        let between = |open: &str, close: char| Some(text.split_once(open)?.1.split_once(close)?.0);
        let dtype = between("'descr':'", '\'')?;
        let size = dtype.strip_prefix(['<', '|'])?.strip_prefix(['b', 'i', 'u', 'f', 'c', 'V'])?;
        let element_bytes = size.parse().ok().filter(|&size| size > 0)?;
        let extents = between("'shape':(", ')')?.split_terminator(',');
        let shape: Vec<u64> = extents.map(|extent| extent.parse().ok()).collect::<Option<_>>()?;
        let start = (MAGIC.len() + 2 + length) as u64;
        // With the empty axes counted as 1, so that no stride can overflow either.
        let span =
            shape.iter().try_fold(element_bytes, |n: u64, &extent| n.checked_mul(extent.max(1)))?;
        let data = if shape.contains(&0) { 0 } else { span };
        let fits = span < 1 << 60 && shape.len() <= 32 && start + data == bytes;
        (fits && text.contains("'fortran_order':False")).then(|| Layout {
            dtype: dtype.to_owned(),
            element_bytes,
            shape,
            start,
        })
    }

    /// The same cells, under the extents that `text` lists.
    pub fn reshaped(self, text: &str) -> Result<Layout, String> {
        let cells: u64 = self.shape.iter().product();
        let extents = text.split(',').map(|extent| extent.trim().parse().ok().filter(|&n| n > 0));
        let fits = |shape: &Vec<u64>| {
            shape.len() <= 32
                && shape.iter().try_fold(1u64, |n, &m| n.checked_mul(m)) == Some(cells)
        };
        match extents.collect::<Option<Vec<u64>>>().filter(fits) {
            Some(shape) => Ok(Layout { shape, ..self }),
            None => {
                Err(format!("`shape` must list extents whose product is the field's {cells} cells"))
            }
        }
    }
}

pub fn npy_header(dtype: &str, shape: &[u64]) -> Vec<u8> {
    let extents: String = shape.iter().map(|extent| format!("{extent}, ")).collect();
    let text = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({extents}), }}");
    let length = (MAGIC.len() + 2 + text.len() + 1).next_multiple_of(64) - MAGIC.len() - 2;
    let text = format!("{text:width$}\n", width = length - 1);
    [MAGIC, &(length as u16).to_le_bytes(), text.as_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_must_describe_its_file() {
        let header = npy_header("<f8", &[3, 4]);
        let layout =
            Layout { dtype: "<f8".into(), element_bytes: 8, shape: vec![3, 4], start: 128 };
        assert_eq!(Layout::parse(&header, 128 + 96), Some(layout.clone()));
        let reshaped = |text| layout.clone().reshaped(text).map(|layout| layout.shape).ok();
        assert_eq!(reshaped("2,3,2"), Some(vec![2, 3, 2]));
        assert_eq!([reshaped("5,2"), reshaped(""), reshaped("0,12")], [None, None, None]);
        assert_eq!(Layout::parse(&header, 128 + 95), None);
        assert_eq!(Layout::parse(&header[..40], 128 + 96), None);
        assert_eq!(Layout::parse(&npy_header("<f8", &[0, 1 << 40, 1 << 40]), 128), None);
        assert_eq!(Layout::parse(&npy_header("|O8", &[1]), 128 + 8), None);
    }
}
