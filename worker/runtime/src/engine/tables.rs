//! Lists that kernels read, such as a pass's tiles, put on the device without waiting for it.

use anyhow::Result;

use super::memory::permanent;
use crate::device::{Device, Staging, Stream};

/// Pinning a MiB takes half a millisecond, so chunks start small. Each is twice the last.
const CHUNKS: [usize; 2] = [256 << 10, 2 << 20];

struct Chunk {
    address: u64,
    /// What is copied lies here until then.
    twin: Staging,
    bytes: usize,
    used: usize,
}

#[derive(Default)]
pub struct Tables(Vec<Chunk>);

impl Tables {
    /// The address of a copy, for work that comes later on this stream.
    pub fn put(&mut self, device: &dyn Device, stream: Stream, list: &[u8]) -> Result<u64> {
        let at = self
            .0
            .iter()
            .position(|chunk| chunk.used + list.len() <= chunk.bytes)
            .unwrap_or(self.0.len());
        if at == self.0.len() {
            let next = self.0.last().map_or(CHUNKS[0], |last| CHUNKS[1].min(2 * last.bytes));
            let (bytes, mut twin) = (next.max(list.len()), Staging::new());
            twin.reserve(device, bytes)?;
            self.0.push(Chunk { address: permanent(device, bytes as u64)?, twin, bytes, used: 0 });
            // New memory is cleared on the main stream.
            device.follow(stream, &device.mark(Stream::Main)?)?;
        }
        let chunk = &mut self.0[at];
        let (address, twin) = (
            chunk.address + chunk.used as u64,
            chunk.twin.part(chunk.used..chunk.used + list.len()),
        );
        chunk.used += list.len().next_multiple_of(16);
        // SAFETY: this part of the twin is not written again until the device has been idle.
        unsafe {
            (*twin).copy_from_slice(list);
            device.copy_in(stream, address, twin)?;
        }
        Ok(address)
    }

    /// Waits for the device, and then forgets all the copies.
    pub fn clear(&mut self, device: &dyn Device) -> Result<()> {
        [Stream::Main, Stream::Rim]
            .into_iter()
            .try_for_each(|stream| device.mark(stream)?.wait())?;
        self.0.iter_mut().for_each(|chunk| chunk.used = 0);
        Ok(())
    }
}
