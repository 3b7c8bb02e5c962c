//! A plane of a field as a heat map.

use super::Slice;

/// The colours of values. The one after them, transparent, is for what is not finite.
const SHADES: u8 = 255;

/// Reduces `slice` to a plane of at most `most` points a side: outer axes are cut in the
/// middle, and the inner two thinned alike. Returns its width and height.
pub fn flatten(slice: &mut Slice, most: u64) -> Result<(u32, u32), String> {
    if slice.0.iter().any(|axis| axis.count == 0) {
        return Err("the slice is empty".into());
    }
    let mut kept: Vec<_> = slice.0.iter_mut().filter(|axis| axis.kept).rev().collect();
    let thinning = kept.iter().take(2).map(|axis| axis.count.div_ceil(most)).max().unwrap_or(1);
    for (depth, axis) in kept.iter_mut().enumerate() {
        if depth < 2 {
            axis.step *= thinning.min(axis.count);
            axis.count = axis.count.div_ceil(thinning);
        } else {
            axis.first += axis.count / 2 * axis.step;
            (axis.count, axis.kept) = (1, false);
        }
    }
    let side = |depth: usize| kept.get(depth).map_or(1, |axis| axis.count as u32);
    Ok((side(0), side(1)))
}

pub type Decode = fn(&[u8]) -> f64;

pub fn decoder(dtype: &str) -> Result<Decode, String> {
    macro_rules! from {
        ($type:ty) => {
            |bytes| <$type>::from_le_bytes(bytes.try_into().expect("one element")) as f64
        };
    }
    Ok(match &dtype[1..] {
        "f4" => from!(f32),
        "f8" => from!(f64),
        "i1" => from!(i8),
        "i2" => from!(i16),
        "i4" => from!(i32),
        "i8" => from!(i64),
        "u1" | "b1" => from!(u8),
        "u2" => from!(u16),
        "u4" => from!(u32),
        "u8" => from!(u64),
        _ => return Err(format!("values of type `{dtype}` have no place on a colour scale")),
    })
}

/// The least and the greatest finite value.
pub fn range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let finite = values.filter(|value| value.is_finite()).map(|value| (value, value));
    finite.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default()
}

/// Viridis, with the first row on top.
pub fn png(
    values: impl Iterator<Item = f64>,
    (width, height): (u32, u32),
    (low, high): (f64, f64),
) -> Result<Vec<u8>, png::EncodingError> {
    // Halving first keeps the differences finite. A constant field gives NaN, which casts to 0.
    let place = |value: f64| ((value / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0)).clamp(0.0, 1.0);
    let shade = |value: f64| match value.is_finite() {
        true => (place(value) * f64::from(SHADES - 1)).round() as u8,
        false => SHADES,
    };
    let colour =
        |shade| colorous::VIRIDIS.eval_rational(usize::from(shade), SHADES.into()).as_array();
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_compression(png::Compression::Fast);
    encoder.set_palette((0..SHADES).flat_map(colour).chain([0; 3]).collect::<Vec<_>>());
    encoder.set_trns((0..SHADES).map(|_| 255).chain([0]).collect::<Vec<_>>());
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&values.map(shade).collect::<Vec<_>>())?;
    writer.finish()?;
    Ok(file)
}
