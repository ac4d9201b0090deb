//! Keel's C ABI. It translates and holds no logic; `cargo xtask header` turns it into keel.h.

// The names are those of the header.
#![allow(non_camel_case_types)]
// Every function has the same contract, which the top of keel.h states once.
#![allow(clippy::missing_safety_doc)]

/// cbindgen:ignore
pub mod atmi;
mod bandwidth;
mod device;
mod ffi;
mod matrix;
mod memory;
mod profile;
mod status;
mod stream;
mod swap;
mod tasks;
mod wave;

pub use bandwidth::*;
pub use device::*;
pub use matrix::*;
pub use memory::*;
pub use profile::*;
pub use status::*;
pub use stream::*;
pub use swap::*;
pub use tasks::*;
pub use wave::*;
