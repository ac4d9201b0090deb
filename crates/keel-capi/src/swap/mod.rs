//! Swapping to host memory.

mod action;
mod buffer;
mod manager;

pub use action::*;
pub use buffer::*;
pub use manager::*;
