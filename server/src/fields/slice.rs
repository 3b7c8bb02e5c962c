//! A slice in NumPy's notation, such as `5,10:-10,::4`.

use super::Layout;
use crate::store::Runs;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Axis {
    pub first: u64,
    pub count: u64,
    pub step: u64,
    /// False where a single index takes the axis away.
    pub kept: bool,
}

/// One entry for each axis of the field.
#[derive(Debug)]
pub struct Slice(pub Vec<Axis>);

impl Slice {
    /// Axes that `text` leaves out are whole. `stride` is the step of those that name none.
    pub fn parse(text: &str, stride: u64, shape: &[u64]) -> Result<Slice, String> {
        let mut parts = text.split_terminator(',');
        let axes = shape.iter().map(|&extent| axis(parts.next().unwrap_or(":"), stride, extent));
        let axes = axes.collect::<Result<_, _>>()?;
        match parts.next() {
            Some(_) => Err(format!("the slice has more axes than the field's {}", shape.len())),
            None => Ok(Slice(axes)),
        }
    }

    pub fn kept(&self) -> impl DoubleEndedIterator<Item = &Axis> {
        self.0.iter().filter(|axis| axis.kept)
    }

    pub fn shape(&self) -> Vec<u64> {
        self.kept().map(|axis| axis.count).collect()
    }

    pub fn runs(&self, layout: &Layout) -> Runs {
        let mut runs = Runs { start: layout.start, length: layout.element_bytes, axes: Vec::new() };
        let mut stride = layout.element_bytes;
        for (axis, extent) in self.0.iter().zip(&layout.shape).rev() {
            runs.start += axis.first * stride;
            if runs.axes.is_empty() && axis.step * stride == runs.length {
                runs.length *= axis.count;
            } else if axis.count != 1 {
                runs.axes.insert(0, (axis.count, axis.step * stride));
            }
            stride *= extent;
        }
        runs
    }
}

fn axis(text: &str, stride: u64, extent: u64) -> Result<Axis, String> {
    let malformed =
        || format!("`{text}` is neither an index nor START:STOP:STEP with STEP above 0");
    let number = |text: &str| match text.trim() {
        "" => Ok(None),
        text => text.parse::<i64>().map(Some).map_err(|_| malformed()),
    };
    let from_end = |index: i64| if index < 0 { index + extent as i64 } else { index };
    let (start, stop, step) = match *text.split(':').map(number).collect::<Result<Vec<_>, _>>()? {
        [Some(index)] if (0..extent as i64).contains(&from_end(index)) => {
            return Ok(Axis { first: from_end(index) as u64, count: 1, step: 1, kept: false });
        }
        [Some(index)] => return Err(format!("index {index} is outside an axis of {extent}")),
        [start, stop] | [start, stop, None] if stride > 0 => (start, stop, stride),
        [start, stop, Some(step @ 1..)] => (start, stop, step as u64),
        _ => return Err(malformed()),
    };
    let clamp = |index: i64| from_end(index).clamp(0, extent as i64) as u64;
    let (first, stop) = (start.map_or(0, clamp), stop.map_or(extent, clamp));
    let step = step.min(extent.max(1));
    Ok(Axis { first, count: stop.saturating_sub(first).div_ceil(step), step, kept: true })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Slices an array of 3 × 4 × 5 bytes, each holding its own position.
    fn chosen(text: &str, stride: u64) -> Result<(Vec<u64>, Vec<u64>), String> {
        let layout =
            Layout { dtype: "|u1".into(), element_bytes: 1, shape: vec![3, 4, 5], start: 0 };
        let slice = Slice::parse(text, stride, &layout.shape)?;
        let runs = slice.runs(&layout);
        Ok((slice.shape(), (0..runs.bytes()).map(|at| runs.locate(at).0).collect()))
    }

    #[test]
    fn slices_choose_what_numpy_does() {
        assert_eq!(chosen("", 1), Ok((vec![3, 4, 5], (0..60).collect())));
        assert_eq!(chosen("1,1:3", 1), Ok((vec![2, 5], (25..35).collect())));
        assert_eq!(chosen("-1,::3,1:-1", 1), Ok((vec![2, 3], vec![41, 42, 43, 56, 57, 58])));
        assert_eq!(chosen(":,2,4", 1), Ok((vec![3], vec![14, 34, 54])));
        assert_eq!(chosen(":,0:1,0:2", 1), Ok((vec![3, 1, 2], vec![0, 1, 20, 21, 40, 41])));
        assert_eq!(chosen("0", 3), Ok((vec![2, 2], vec![0, 3, 15, 18])));
        assert_eq!(chosen("2:1", 1), Ok((vec![0, 4, 5], vec![])));
        assert_eq!(chosen("0,0,:99:9223372036854775807", 1), Ok((vec![1], vec![0])));
        for bad in ["3", "-4", "::0", "::-1", "a", "0,0,0,0", ",", "1:2:3:4"] {
            assert!(chosen(bad, 1).is_err(), "{bad}");
        }
    }
}
