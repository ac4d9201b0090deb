//! Middle-sized copies to and from pageable host memory, through a bounce buffer.
//!
//! Left to the driver, such an upload waits for the stream's earlier work, and the copies of all
//! threads take turns in its own staging memory.

use std::ptr::copy_nonoverlapping;

use super::staging::Direction;
use super::transfer::Transfer;
use crate::bounces::Bounce;
use crate::error::Result;
use crate::event::Event;
use crate::stream::{Stream, StreamInternals};

/// The driver passes smaller uploads along with its commands, and does not wait.
pub(super) const MIN_BYTES: usize = (64 << 10) + 1;
/// A GPU takes one part of an upload while the host copies the next.
const PART_BYTES: usize = 512 << 10;

impl Stream {
    /// Returns false, having done nothing, if no bounce buffer is to be had.
    ///
    /// # Safety
    /// The copy fits in one. The host's side is valid during the call, and the device's until
    /// the copy has run.
    pub(super) unsafe fn copy_bounced(
        &self,
        transfer: Transfer,
        direction: Direction,
        name: &'static str,
    ) -> Result<bool> {
        let bounces = self.device().bounces();
        let Some((mut bounce, address)) = bounces.take(transfer.bytes())? else { return Ok(false) };
        let halves = transfer.through(address);
        // SAFETY: the caller's promise, and the room at `address` is this copy's alone.
        let outcome = unsafe {
            match direction {
                Direction::Upload => self.upload_through(&mut bounce, halves, name),
                Direction::Download => self.download_through(halves, name),
            }
        };
        bounces.give_back(bounce);
        outcome.map(|()| true)
    }

    /// # Safety
    /// As for `copy_bounced`, and nothing else uses the room between the halves.
    unsafe fn upload_through(
        &self,
        bounce: &mut Bounce,
        [on_host, on_device]: [Transfer; 2],
        name: &'static str,
    ) -> Result<()> {
        // SAFETY: the caller's promise; the buffer keeps the room until the copy has run.
        let end = unsafe {
            if self.device().is_gpu() {
                let parts = |half: Transfer| (0..).map_while(move |nth| half.part(nth, PART_BYTES));
                self.run_on_gpu(name, |stream| {
                    parts(on_host).zip(parts(on_device)).try_for_each(|(on_host, on_device)| {
                        on_host.run_on_host_between(0..on_host.bytes(), copy_nonoverlapping);
                        on_device.queue_on_gpu(stream.cast())
                    })
                })?;
                self.record()?
            } else {
                on_host.run_on_host_between(0..on_host.bytes(), copy_nonoverlapping);
                self.queue_half(on_device, name)?
            }
        };
        bounce.note_upload(on_device.source..on_device.source + on_device.bytes(), end);
        Ok(())
    }

    /// # Safety
    /// As for `upload_through`.
    unsafe fn download_through(
        &self,
        [on_device, on_host]: [Transfer; 2],
        name: &'static str,
    ) -> Result<()> {
        // SAFETY: the caller's promise; the room is read only once the device has filled it.
        unsafe {
            let end = self.queue_half(on_device, name)?;
            on_host.prefault_target();
            end.synchronize()?;
            on_host.run_on_host_between(0..on_host.bytes(), copy_nonoverlapping);
        }
        Ok(())
    }

    /// # Safety
    /// Both sides stay valid until the returned event.
    unsafe fn queue_half(&self, half: Transfer, name: &'static str) -> Result<Event> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.device().is_gpu() {
                true => self.run_on_gpu(name, |stream| half.queue_on_gpu(stream.cast()))?,
                false => self.run_on_cpu(name, move || {
                    half.run_on_host_between(0..half.bytes(), copy_nonoverlapping)
                })?,
            }
        }
        self.record()
    }
}
