//! CUDA graphs, captured from ordinary calls.

use std::ptr;

use super::{Gpu, Handle, cu, sys};
use crate::pool::Block;
use crate::recording::{Mode, Nursery, in_mode};
use crate::{Device, Result, Stream};

/// Work that goes to a GPU in one launch. It owns the scratch memory that the work allocates.
pub struct Graph {
    device: Device,
    gpu: &'static Gpu,
    /// Only ever captures: the legacy stream cannot, and other threads may poll the rest.
    capturing: Handle<sys::CUstream>,
    executable: Option<Handle<sys::CUgraphExec>>,
    scratch: Vec<Block>,
}

impl Graph {
    /// An empty graph.
    pub fn new(device: &Device) -> Result<Self> {
        let gpu = device.require_gpu("a graph")?;
        let (_context, mut stream) = (gpu.enter()?, ptr::null_mut());
        // SAFETY: the output is valid.
        unsafe {
            cu!(cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?
        };
        Ok(Self {
            device: device.clone(),
            gpu,
            capturing: Handle(stream),
            executable: None,
            scratch: Vec::new(),
        })
    }

    /// Replaces its work by what `queue_work` queues. If only arguments differ from before, the
    /// executable graph is updated rather than made anew.
    pub fn capture(&mut self, queue_work: impl FnOnce() -> Result<()>) -> Result<()> {
        let (_context, stream, mut graph) = (self.gpu.enter()?, self.capturing.0, ptr::null_mut());
        // The relaxed mode lets the work allocate, and leaves other threads alone.
        // SAFETY: the stream is ours.
        unsafe {
            cu!(cuStreamBeginCapture_v2(
                stream,
                sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED
            ))?
        };
        Nursery::open(&self.device, std::mem::take(&mut self.scratch));
        let queued = in_mode(Mode::Capture(stream), queue_work);
        self.scratch = Nursery::close();
        // SAFETY: the stream is capturing, and the graph is used only until it is destroyed here.
        unsafe {
            let captured = cu!(cuStreamEndCapture(stream, &mut graph));
            let adopted = queued.and(captured).and_then(|()| self.adopt(graph));
            if !graph.is_null() {
                sys::cuGraphDestroy(graph);
            }
            adopted.inspect_err(|_| self.discard())
        }
    }

    /// Queues its work. The profile books all of it under `name`.
    ///
    /// # Safety
    /// The memory that the work names is still valid.
    pub unsafe fn launch(&self, name: &'static str, stream: &Stream) -> Result<()> {
        let Some(executable) = self.executable else { return Ok(()) };
        // SAFETY: the caller's promise; the executable graph is ours.
        stream.run_on_gpu(name, |stream| unsafe { cu!(cuGraphLaunch(executable.0, stream.cast())) })
    }

    /// # Safety
    /// `graph` is valid, and the context is current.
    unsafe fn adopt(&mut self, graph: sys::CUgraph) -> Result<()> {
        let mut report = std::mem::MaybeUninit::uninit();
        // SAFETY: the caller's promise; the outputs are valid. Launches under way are not affected.
        unsafe {
            let update =
                |old: Handle<_>| cu!(cuGraphExecUpdate_v2(old.0, graph, report.as_mut_ptr()));
            if self.executable.map(update).is_none_or(|updated| updated.is_err()) {
                self.discard();
                let mut executable = ptr::null_mut();
                cu!(cuGraphInstantiateWithFlags(&mut executable, graph, 0))?;
                self.executable = Some(Handle(executable));
            }
        }
        Ok(())
    }

    /// The context must be current.
    fn discard(&mut self) {
        if let Some(executable) = self.executable.take() {
            // SAFETY: it is ours, and the driver frees it only after its launches.
            unsafe { sys::cuGraphExecDestroy(executable.0) };
        }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if let Ok(_context) = self.gpu.enter() {
            self.discard();
            // SAFETY: the stream is ours, and has no work.
            unsafe { sys::cuStreamDestroy_v2(self.capturing.0) };
        }
        self.scratch
            .drain(..)
            .for_each(|block| self.device.pool().free(block, self.device.fence()));
    }
}
