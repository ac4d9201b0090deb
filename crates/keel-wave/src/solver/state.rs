//! The fields in device memory: 36 bytes a node.

use std::sync::Arc;

use bytemuck::Pod;
use keel_core::{Buffer, Error, Result, Stream, View, ViewMut};

use crate::sea::LAND;
use crate::{Model, Window};

const FIELDS: usize = 9;

/// Simulations on one stream and one sea share these.
pub(super) type Depths = Arc<Buffer<f32>>;

/// Each field has the grid's rows, padded with land to `stride` columns.
pub(super) struct State {
    /// Height, eastward flux and northward flux: the current ones, then those that a pass writes.
    flow: [[Buffer<f32>; 3]; 2],
    pub depths: Depths,
    pub max_heights: Buffer<f32>,
    /// The number of the step that brought the wave, plus 1; 0 until then. These are the bits
    /// of 32-bit integers, typed like the other fields so that one host buffer takes any.
    pub arrivals: Buffer<f32>,
    /// Heights at the gauges' nodes, a row for each sample.
    pub samples: Buffer<f32>,
    pub stride: usize,
    /// The stored columns, and how many at each end repeat those across the seam.
    columns: usize,
    margin: usize,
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
        shared: Option<Depths>,
    ) -> Result<Self> {
        let grid = model.sea.stored_whole();
        let stride = Buffer::<f32>::pitched_stride(grid.nx);
        let (device, requested) = (stream.device(), (grid.ny * stride).saturating_mul(4 * FIELDS));
        let too_big = |shortage| {
            let purpose = format!("a grid of {} x {} nodes on {device}", grid.nx, grid.ny);
            Error::OutOfMemory { purpose, requested, shortage }
        };
        if shared.is_none() {
            let free = device.memory_info()?.free.saturating_add(device.pool().stats().cached);
            if requested > free {
                return Err(too_big(format!("only {free} bytes are free")));
            }
        }
        let allocate = || {
            let field = || Buffer::pitched(stream, grid.ny, stride);
            let depths = || -> Result<Depths> {
                let mut depths = field()?;
                stream.fill(depths.view_mut().columns(grid.nx..stride)?, LAND)?;
                upload(stream, &mut depths, grid, &model.sea.depths).map(|()| Arc::new(depths))
            };
            Ok(Self {
                flow: [[field()?, field()?, field()?], [field()?, field()?, field()?]],
                depths: shared.map_or_else(depths, Ok)?,
                max_heights: field()?,
                arrivals: field()?,
                samples: Buffer::zeroed(stream, sample_rows * slots)?,
                stride,
                columns: grid.nx,
                margin: model.sea.margin,
            })
        };
        let mut state = allocate().map_err(|error| match error {
            Error::OutOfMemory { shortage, .. } => too_big(shortage),
            other => other,
        })?;
        let window = model.sea.stored(model.displacement.window);
        upload(stream, &mut state.flow[0][0], window, &model.displacement.heights)?;
        state.join_seam(stream).map(|()| state)
    }

    /// Adds to the heights. It happens a few dozen times in a run, so the host does the sums.
    pub(super) fn lift(&mut self, stream: &Stream, window: Window, rise: &[f32]) -> Result<()> {
        let nodes = self.heights().view().rows(window.rows())?.columns(window.columns())?;
        let mut heights = stream.download(nodes)?;
        heights.iter_mut().zip(rise).for_each(|(height, rise)| *height += rise);
        upload(stream, &mut self.flow[0][0], window, &heights)?;
        self.join_seam(stream)
    }

    /// Renews the margins of a periodic sea, which each pass spoils from the outside.
    pub(super) fn join_seam(&mut self, stream: &Stream) -> Result<()> {
        // The outermost columns are land.
        let Some(count) = self.margin.checked_sub(1) else { return Ok(()) };
        let (margin, period) = (self.margin, self.columns - 2 * self.margin);
        for field in &mut self.flow[0] {
            let first = field.view_mut().as_mut_ptr();
            let (place, rows) = (field.view().place(), field.view().shape().0);
            for (to, from) in [(1, 1 + period), (margin + period, margin)] {
                // SAFETY: both are columns of this field, and they differ, as the period is at
                // least the margin.
                let (target, source) = unsafe {
                    (
                        ViewMut::from_raw(first.add(to), rows, count, self.stride, place)?,
                        View::from_raw(first.add(from), rows, count, self.stride, place)?,
                    )
                };
                stream.copy(target, source)?;
            }
        }
        Ok(())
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
            arrivals: self.arrivals.view_mut().as_mut_ptr().cast(),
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
