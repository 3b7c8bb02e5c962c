//! Scalars that a directive puts on the device.
//!
//! Halocline passes every scalar by value, so it never reads a stale one. Other compilers do.

use halocline_ir::{ScalarDeed, Span};

use super::Checker;
use super::findings::Site;

#[derive(Default)]
pub struct Scalar {
    references: u32,
    /// What the device's copy would hold, and since where.
    copy: Option<(u64, Site)>,
    pub host_writer: Site,
}

impl Checker {
    pub fn watch(&mut self, name: &str, at: &Span, address: u64, bits: u64, deed: ScalarDeed) {
        let here = Some((bits, self.findings.site(at)));
        let scalar = self.scalars.entry(address).or_default();
        match deed {
            ScalarDeed::CopyIn | ScalarDeed::Create => {
                scalar.references += 1;
                if scalar.references == 1 && deed == ScalarDeed::CopyIn {
                    scalar.copy = here;
                }
            }
            ScalarDeed::Exit => scalar.references = scalar.references.saturating_sub(1),
            ScalarDeed::Update => scalar.copy = here,
            ScalarDeed::Use => {
                if let Some((_, since)) = scalar.copy.filter(|copy| copy.0 != bits) {
                    self.findings.stale_on_device(
                        || format!("`{name}`"),
                        name,
                        at,
                        scalar.host_writer,
                        since,
                    );
                }
            }
        }
        if scalar.references == 0 {
            self.scalars.remove(&address);
        }
    }
}
