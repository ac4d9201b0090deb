//! The fields in device memory: 36 bytes a node.

use bytemuck::Pod;
use keel_core::{Buffer, Error, Result, Stream, View};

use crate::sea::LAND;
use crate::{Model, Window};

const FIELDS: usize = 9;

/// Each field has the grid's rows, padded with land to `stride` columns.
pub(super) struct State {
    /// Height, eastward flux and northward flux: the current ones, then those that a pass writes.
    flow: [[Buffer<f32>; 3]; 2],
    depths: Buffer<f32>,
    pub max_heights: Buffer<f32>,
    /// The number of the step that brought the wave, plus 1; 0 until then.
    pub arrivals: Buffer<u32>,
    /// Heights at the gauges' nodes, a row for each sample.
    pub samples: Buffer<f32>,
    pub stride: usize,
}

/// The addresses that a pass works on.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Addresses {
    pub from: [*const f32; 3],
    pub depths: *const f32,
    pub to: [*mut f32; 3],
    pub max_heights: *mut f32,
    pub arrivals: *mut u32,
    /// The row for the pass's first sample.
    pub samples: *mut f32,
}

// SAFETY: they point into buffers, whose memory outlives the work queued on it, and the tiles of
// a pass write disjoint parts.
unsafe impl Send for Addresses {}
// SAFETY: as above.
unsafe impl Sync for Addresses {}

impl State {
    pub(super) fn new(
        stream: &Stream,
        model: &Model,
        (sample_rows, slots): (usize, usize),
    ) -> Result<Self> {
        let grid = model.sea.geometry;
        let stride = Buffer::<f32>::pitched_stride(grid.nx);
        let (device, requested) = (stream.device(), (grid.ny * stride).saturating_mul(4 * FIELDS));
        let free = device.memory_info()?.free.saturating_add(device.pool().stats().cached);
        let too_big = |shortage| {
            let purpose = format!("a grid of {} x {} nodes on {device}", grid.nx, grid.ny);
            Error::OutOfMemory { purpose, requested, shortage }
        };
        if requested > free {
            return Err(too_big(format!("only {free} bytes are free")));
        }
        let allocate = || {
            let field = || Buffer::pitched(stream, grid.ny, stride);
            Ok(Self {
                flow: [[field()?, field()?, field()?], [field()?, field()?, field()?]],
                depths: field()?,
                max_heights: field()?,
                arrivals: Buffer::pitched(stream, grid.ny, stride)?,
                samples: Buffer::zeroed(stream, sample_rows * slots)?,
                stride,
            })
        };
        let mut state = allocate().map_err(|error| match error {
            Error::OutOfMemory { shortage, .. } => too_big(shortage),
            other => other,
        })?;
        stream.fill(state.depths.view_mut().columns(grid.nx..stride)?, LAND)?;
        upload(stream, &mut state.depths, grid.whole(), &model.sea.depths)?;
        upload(
            stream,
            &mut state.flow[0][0],
            model.displacement.window,
            &model.displacement.heights,
        )?;
        Ok(state)
    }

    pub(super) fn heights(&self) -> &Buffer<f32> {
        &self.flow[0][0]
    }

    /// `first_sample` counts elements of the sample buffer.
    pub(super) fn addresses(&mut self, first_sample: usize) -> Addresses {
        Addresses {
            from: self.flow[0].each_ref().map(|field| field.view().as_ptr()),
            depths: self.depths.view().as_ptr(),
            to: self.flow[1].each_mut().map(|field| field.view_mut().as_mut_ptr()),
            max_heights: self.max_heights.view_mut().as_mut_ptr(),
            arrivals: self.arrivals.view_mut().as_mut_ptr(),
            samples: self.samples.view_mut().as_mut_ptr().wrapping_add(first_sample),
        }
    }

    /// Makes what a pass wrote current.
    pub(super) fn flip(&mut self) {
        self.flow.swap(0, 1);
    }
}

fn upload<T: Pod>(
    stream: &Stream,
    field: &mut Buffer<T>,
    window: Window,
    values: &[T],
) -> Result<()> {
    let target = field.view_mut().rows(window.rows())?.columns(window.columns())?;
    stream.copy(target, View::from(values).reshape(window.ny, window.nx)?)
}
