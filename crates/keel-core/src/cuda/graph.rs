//! CUDA graphs, captured from ordinary calls.

use std::collections::BTreeMap;
use std::ptr;

use super::{Gpu, Handle, cu, sys};
use crate::pool::Block;
use crate::recording::{Mode, Nursery, in_mode};
use crate::{Device, Result, Stream};

/// Work that goes to a GPU in one launch. It owns the scratch memory that the work allocates.
pub struct Graph {
    device: Device,
    gpu: &'static Gpu,
    lanes: [Lane; 2],
    executable: Option<Handle<sys::CUgraphExec>>,
}

/// A place for a piece of a graph's work. The pieces of one lane run in order.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    /// 0 or 1.
    pub lane: usize,
    /// The number of an earlier piece in the other lane, which it waits for too.
    pub after: Option<usize>,
}

#[derive(Default)]
struct Lane {
    /// Only ever captures: the legacy stream cannot, and other threads may poll the rest.
    stream: Option<Handle<sys::CUstream>>,
    scratch: Vec<Block>,
}

/// A point in a capture.
struct Mark(sys::CUevent);

impl Graph {
    /// An empty graph.
    pub fn new(device: &Device) -> Result<Self> {
        let gpu = device.require_gpu("a graph")?;
        let mut graph =
            Self { device: device.clone(), gpu, lanes: Default::default(), executable: None };
        let _context = gpu.enter()?;
        for lane in &mut graph.lanes {
            let (mut stream, flags) =
                (ptr::null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING);
            // SAFETY: the output is valid.
            unsafe { cu!(cuStreamCreate(&mut stream, flags as u32))? };
            lane.stream = Some(Handle(stream));
        }
        Ok(graph)
    }

    /// Replaces its work by what `queue_piece` queues for each piece's number. If only arguments
    /// differ from before, the executable graph is updated rather than made anew.
    pub fn capture(
        &mut self,
        pieces: &[Piece],
        mut queue_piece: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let (_context, mut graph) = (self.gpu.enter()?, ptr::null_mut());
        let streams = self.lanes.each_ref().map(|lane| lane.stream.expect("it was created").0);
        // The relaxed mode lets the work allocate, and leaves other threads alone.
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the stream is ours.
        unsafe { cu!(cuStreamBeginCapture_v2(streams[0], mode))? };
        let mut queue_all = || {
            Mark::after(streams[0])?.hold_back(streams[1])?;
            let mut marks: BTreeMap<_, Option<Mark>> =
                pieces.iter().filter_map(|piece| Some((piece.after?, None))).collect();
            for (number, &Piece { lane, after }) in pieces.iter().enumerate() {
                let awaited = after.and_then(|after| marks[&after].as_ref());
                awaited.map_or(Ok(()), |mark| mark.hold_back(streams[lane]))?;
                Nursery::open(&self.device, std::mem::take(&mut self.lanes[lane].scratch));
                let queued = in_mode(Mode::Capture(streams[lane]), || queue_piece(number));
                self.lanes[lane].scratch = Nursery::close();
                queued?;
                if let Some(mark) = marks.get_mut(&number) {
                    *mark = Some(Mark::after(streams[lane])?);
                }
            }
            Ok(())
        };
        let queued =
            queue_all().and(Mark::after(streams[1]).and_then(|mark| mark.hold_back(streams[0])));
        // SAFETY: the stream is capturing, and the graph is used only until it is destroyed here.
        unsafe {
            let captured = cu!(cuStreamEndCapture(streams[0], &mut graph));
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
            for stream in self.lanes.iter().filter_map(|lane| lane.stream) {
                // SAFETY: the stream is ours, and has no work.
                unsafe { sys::cuStreamDestroy_v2(stream.0) };
            }
        }
        let scratch = self.lanes.iter_mut().flat_map(|lane| lane.scratch.drain(..));
        scratch.for_each(|block| self.device.pool().free(block, self.device.fence()));
    }
}

impl Mark {
    fn after(stream: sys::CUstream) -> Result<Self> {
        let (mut event, flags) = (ptr::null_mut(), sys::CUevent_flags::CU_EVENT_DISABLE_TIMING);
        // SAFETY: the output is valid, and the stream is a lane's.
        unsafe {
            cu!(cuEventCreate(&mut event, flags as u32))?;
            let mark = Self(event);
            cu!(cuEventRecord(event, stream)).map(|()| mark)
        }
    }

    fn hold_back(&self, stream: sys::CUstream) -> Result<()> {
        // SAFETY: the event is ours, and the stream is a lane's.
        unsafe { cu!(cuStreamWaitEvent(stream, self.0, 0)) }
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and a capture keeps only the order that it stood for.
        unsafe { sys::cuEventDestroy_v2(self.0) };
    }
}
