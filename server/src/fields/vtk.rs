//! VTK's XML image data, with the values appended raw, so that they are sent as stored.

use super::{Layout, Slice};

pub const FOOTER: &[u8] = b"\n</AppendedData>\n</VTKFile>\n";

/// The innermost axis is x. A point's position is its index in the whole field.
/// `name` is a stored field's, so it needs no escaping.
pub fn header(name: &str, layout: &Layout, slice: &Slice) -> Result<Vec<u8>, String> {
    let (element, components) = match &layout.dtype[1..] {
        "f4" => ("Float32".into(), 1),
        "f8" => ("Float64".into(), 1),
        "c8" => ("Float32".into(), 2),
        "c16" => ("Float64".into(), 2),
        "i1" | "i2" | "i4" | "i8" => (format!("Int{}", 8 * layout.element_bytes), 1),
        "b1" | "u1" | "u2" | "u4" | "u8" => (format!("UInt{}", 8 * layout.element_bytes), 1),
        _ => return Err(format!("VTK has no type for `{}`", layout.dtype)),
    };
    let mut axes: Vec<_> = slice.kept().rev().map(|a| (a.first, a.count, a.step)).collect();
    if axes.len() > 3 {
        return Err("VTK holds three axes: take the others away with indices in `slice`".into());
    }
    axes.resize(3, (0, 1, 1));
    let list =
        |item: fn(&(u64, u64, u64)) -> String| axes.iter().map(item).collect::<Vec<_>>().join(" ");
    let extent = list(|(_, count, _)| format!("0 {}", *count as i64 - 1));
    let (origin, spacing) = (list(|axis| axis.0.to_string()), list(|axis| axis.2.to_string()));
    let xml = format!(
        r#"<?xml version="1.0"?>
<VTKFile type="ImageData" version="1.0" byte_order="LittleEndian" header_type="UInt64">
<ImageData WholeExtent="{extent}" Origin="{origin}" Spacing="{spacing}">
<Piece Extent="{extent}">
<PointData Scalars="{name}">
<DataArray type="{element}" Name="{name}" NumberOfComponents="{components}" format="appended" offset="0"/>
</PointData>
</Piece>
</ImageData>
<AppendedData encoding="raw">
_"#
    );
    Ok([xml.as_bytes(), &slice.runs(layout).bytes().to_le_bytes()].concat())
}
