//! The speed of a plain copy, which a report holds the kernels against.

use anyhow::Result;

use super::{Memory, permanent};
use crate::device::Device;

/// A smaller copy than the first measures a cache, and a larger than the second takes too long.
const MIN_COPY: u64 = 48 << 20;
const MAX_COPY: u64 = 256 << 20;

impl Memory {
    /// The copy roofline, measured on the program's own memory once the program has ended.
    /// It takes no more memory than the program did, unless it `may_grow`.
    pub fn copy_rate(&mut self, device: &dyn Device, may_grow: bool) -> Result<Option<f64>> {
        let all = self.buffers.values().map(|buffer| &buffer.0).chain(&self.idle);
        let stretches = all.flat_map(|reservation| {
            reservation.backed.iter().map(|bytes| reservation.addresses(bytes))
        });
        let mut room = stretches.max_by_key(|it| it.end - it.start).unwrap_or_default();
        if room.end - room.start < 2 * MIN_COPY {
            if 2 * MIN_COPY > if may_grow { self.limit } else { self.peak } {
                return Ok(None);
            }
            self.idle.extend(self.buffers.drain().map(|(_, buffer)| buffer.0));
            self.release_idle(device, 0)?;
            let Ok(start) = permanent(device, 2 * MIN_COPY) else { return Ok(None) };
            room = start..start + 2 * MIN_COPY;
            // A page that was never written would be read from the cache.
            device.clear(room.clone())?;
        }
        let half = ((room.end - room.start) / 2).min(MAX_COPY) / 4096 * 4096;
        let rates = [(); 3].map(|()| device.copy_rate(room.start + half, room.start, half));
        Ok(Result::<Vec<_>>::from_iter(rates)?.into_iter().flatten().reduce(f64::max))
    }
}
