//! Matrices as the copy engine of Hopper's multiprocessors wants them described.

use std::mem::MaybeUninit;

use super::{cu, sys};
use crate::{Device, Result};

/// A kernel's argument, by which it copies tiles of an `f32` matrix to shared memory.
///
/// A tile has rows of 32 elements, and the 128-byte swizzle. What lies outside the matrix is 0.
#[derive(Clone, Copy)]
#[repr(C, align(128))]
pub struct TensorMap(sys::CUtensorMap);

impl TensorMap {
    /// The address `start` and the `stride`, in elements, come to multiples of 16 bytes.
    pub fn new(
        device: &Device,
        start: usize,
        (rows, cols): (usize, usize),
        stride: usize,
        tile_rows: u32,
    ) -> Result<Self> {
        let _context = device.require_gpu("a tensor map")?.enter()?;
        let mut map = MaybeUninit::<Self>::zeroed();
        // SAFETY: the output is valid and plain data, each array has an entry for each dimension
        // that needs one, and the driver does not touch the matrix.
        unsafe {
            cu!(cuTensorMapEncodeTiled(
                map.as_mut_ptr().cast(),
                sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
                2,
                start as *mut _,
                [cols as u64, rows as u64].as_ptr(),
                [(stride * size_of::<f32>()) as u64].as_ptr(),
                [32, tile_rows].as_ptr(),
                [1, 1].as_ptr(),
                sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
                sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_128B,
                sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            ))?;
            Ok(map.assume_init())
        }
    }
}
