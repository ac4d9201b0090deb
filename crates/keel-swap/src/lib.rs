//! Runs work that is larger than a device's memory, by swapping to host memory and to a file.
//!
//! A [`Manager`] keeps its buffers within a budget. It learns the order of their uses, and moves
//! them behind the caller's work. A [`SwapAction`] moves one matrix when the caller says so.
//!
//! ```
//! use keel_core::Device;
//! use keel_swap::{Access, Manager, Options};
//!
//! let device = Device::default_device()?;
//! let (stream, manager) = (device.current_stream(), Manager::new(&device, &Options::new(8192))?);
//! let buffers: Vec<_> = (0..8).map(|_| manager.buffer::<f32>(32, 32)).collect::<Result<_, _>>()?;
//! for (number, buffer) in buffers.iter().enumerate() {
//!     stream.fill(buffer.acquire(Access::Overwrite)?.view_mut()?, number as f32)?;
//! }
//! assert_eq!(stream.download(buffers[3].acquire(Access::Read)?.view())?, [3.0; 1024]);
//! assert_eq!(manager.stats()?.peak_device_bytes, 8192);
//! # Ok::<(), keel_core::Error>(())
//! ```

mod action;
mod conveyor;
mod manager;
mod marks;
#[cfg(test)]
mod model;
mod order;
mod pack;
mod ranges;
mod report;
mod residence;
mod spill;
mod tier;

pub use action::{SwapAction, SwapState, Swappable};
use keel_core::{Device, Result, Stream, require};
pub use manager::{Access, Lease, Manager, Options, SwapBuffer, Use};
pub use report::Stats;

/// The stream of the caller's work, which swapping is ordered with.
fn compute_stream(device: &Device) -> Result<Stream> {
    let stream = device.current_stream();
    require!(!stream.is_recording(), "swapping cannot be recorded, since it changes addresses");
    Ok(stream)
}
