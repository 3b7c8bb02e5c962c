//! A second range of addresses for a buffer: its annex, or the one that it is leaving.

use anyhow::Result;
use halocline_plan::{BufferId, Cropping};

use super::{Memory, Reservation};
use crate::device::Device;

/// The name of a buffer's old memory, while it is stored anew.
pub const FORMER: BufferId = BufferId(1 << 62);

/// The name of a buffer's annex. Those of buffers count up from zero.
pub fn annex_of(buffer: BufferId) -> BufferId {
    BufferId(buffer.0 | 1 << 63)
}

impl Memory {
    /// As many addresses as a buffer has, with nothing behind them.
    fn add_twin(&mut self, device: &dyn Device, buffer: BufferId, twin: BufferId) -> Result<()> {
        let (own, origin) = &self.buffers[&buffer];
        let start = device.reserve(own.bytes).map_err(|_| self.exhausted(origin, own.bytes))?;
        let (pieces, backed, known) = Default::default();
        let empty = Reservation { start, pieces, backed, known, ..*own };
        self.buffers.insert(twin, (empty, origin.clone()));
        Ok(())
    }

    fn swap(&mut self, a: BufferId, b: BufferId) {
        let [first, second] =
            self.buffers.get_disjoint_mut([&a, &b]).map(|it| it.expect("it has a twin"));
        std::mem::swap(first, second);
        let croppings = [(b, self.croppings.remove(&a)), (a, self.croppings.remove(&b))];
        self.croppings.extend(croppings.into_iter().filter_map(|it| Some((it.0, it.1?))));
    }

    /// Unless it has one.
    pub fn add_annex(&mut self, device: &dyn Device, buffer: BufferId) -> Result<()> {
        let annex = annex_of(buffer);
        if self.has(annex) { Ok(()) } else { self.add_twin(device, buffer, annex) }
    }

    pub fn swap_with_annex(&mut self, buffer: BufferId) {
        self.swap(buffer, annex_of(buffer));
    }

    /// Gives a buffer new addresses with nothing behind them. The old ones become [`FORMER`]'s.
    pub fn renew(
        &mut self,
        device: &dyn Device,
        buffer: BufferId,
        cropping: Option<Cropping>,
    ) -> Result<()> {
        self.add_twin(device, buffer, FORMER)?;
        self.swap(buffer, FORMER);
        self.croppings.extend(cropping.map(|it| (buffer, it)));
        Ok(())
    }
}
