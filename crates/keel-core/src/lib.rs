//! Devices, streams, events, pooled memory, copies and a profile, alike on the CPU and on GPUs.
//!
//! ```
//! use keel_core::{Buffer, Device};
//!
//! let stream = Device::default_device()?.current_stream();
//! let mut matrix = Buffer::<f32>::pitched(&stream, 2, 3)?;
//! stream.fill(matrix.view_mut().columns(1..3)?, 7.0)?;
//! assert_eq!(stream.download(matrix.view())?, [0.0, 7.0, 7.0, 0.0, 7.0, 7.0]);
//! # Ok::<(), keel_core::Error>(())
//! ```

#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!("Keel needs a 64-bit little-endian target");

mod buffer;
mod copy;
pub mod cpu;
mod cuda;
mod device;
mod discovery;
mod error;
mod event;
mod fault;
mod file;
mod fill;
mod fork;
mod pool;
pub mod profile;
pub mod recording;
mod slab;
mod stream;
mod tasks;
pub mod testing;
mod timeline;
mod view;

pub use buffer::{Buffer, PinnedBuffer};
pub use bytemuck::Pod;
pub use cuda::blas::{Gemm, GemmPrecision};
pub use cuda::graph::Graph;
pub use cuda::kernel::{Kernel, Launch, Module};
pub use cuda::tensor_map::TensorMap;
pub use device::{Device, DeviceChoice, MemoryInfo};
pub use discovery::{GpuInfo, gpu_is_expected, gpus};
pub use error::{Error, Result};
pub use event::Event;
pub use fault::FaultSlot;
pub use file::{check_writable, write_whole};
pub use pool::{Pool, PoolStats};
#[doc(hidden)]
pub use slab::Slab;
pub use stream::Stream;
pub use tasks::{Order, Task, TaskGroup, TaskOptions, TaskTimes};
pub use view::{Place, View, ViewMut};
