//! The arguments of the element-wise kernels.
//!
//! Kernel header: `kernels/matrix/map_args.h`, which includes `launch_args.h`.

use crate::launch::args::{Packing, Rows};

/// A checked call as plain data.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct MapCall {
    pub target: Rows,
    pub inputs: [MapInput; 4],
    pub rows: usize,
    pub cols: usize,
    pub scalars: [f64; 2],
}

/// A stride of 0 repeats a row, and a step of 0 a column. An absent input is all zeros.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct MapInput {
    pub rows: Rows,
    pub step: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct MapArgs {
    pub call: MapCall,
    pub function: i32,
    pub packing: Packing,
    /// From one of a thread's packs to the next. One of the two is 0.
    pub rows_apart: i64,
    pub columns_apart: i64,
}

/// The most calls of the two kernels for sequences. Longer arguments make a launch dearer.
pub const SHORT_SEQUENCE: usize = 4;
pub const LONG_SEQUENCE: usize = 10;

/// Calls in `float` that one launch runs in order.
#[repr(C)]
pub struct SequenceArgs<const LENGTH: usize> {
    pub steps: [SequenceStep; LENGTH],
    pub count: i32,
    pub block_rows: i32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct SequenceStep {
    /// Its `rows_apart` is 0.
    pub map: MapArgs,
    pub inputs: usize,
}
