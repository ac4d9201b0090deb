//! Recorded calls, which run again with nothing changed.

use std::collections::BTreeMap;

use super::arena::Arena;
use super::call::Call;
use super::graphs::GraphCache;
use super::work::Work;
use crate::fault::{FaultSlot, ReservedSlot};
use crate::operand::{Access, Extent, Operand};
use crate::stream::StreamInternals;
use crate::{Device, Result, Stream, require};
use crate::{held, leases};

/// Recorded calls, with the temporaries that they use.
pub struct Tape {
    device: Device,
    calls: Vec<Call>,
    /// For each of Keel's buffers that the calls use: an operand in it, and the first such call.
    buffers: BTreeMap<(Owner, bool), (Operand, usize)>,
    /// The pool's count of frees when they were last found alive.
    frees_at_check: Option<u64>,
    graphs: GraphCache,
    fault_slot: Option<ReservedSlot>,
    pub(super) arena: Arena,
}

/// The number of a live buffer or lease, which no later one at the same address has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner {
    Buffer(u64),
    Pinned(u64),
    Lease(u64),
}

impl Owner {
    /// `None` for memory that is the caller's own, or that was freed.
    pub(super) fn of(device: &Device, address: usize) -> Option<Self> {
        let pinned = || device.pinned_pool().buffer_at(address).map(Self::Pinned);
        let leased = || leases::number_at(address).map(Self::Lease);
        device.pool().buffer_at(address).map(Self::Buffer).or_else(leased).or_else(pinned)
    }
}

impl Tape {
    /// The device that it was recorded on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The calls in their order.
    pub fn calls(&mut self) -> &mut [Call] {
        &mut self.calls
    }

    /// Submits work that was planned from its calls. Fails first if one of their buffers is gone.
    ///
    /// # Safety
    /// The calls could be made now, but for Keel's buffers having been freed.
    pub unsafe fn run(&mut self, stream: &Stream, work: &[Work]) -> Result<()> {
        held::refuse_if_recording(|| "running a program".into())?;
        let device = &self.device;
        require!(
            stream.device() == device,
            "the program was recorded on {device}, not on {}",
            stream.device()
        );
        // Looking each buffer up would take longer than a small program's kernels do.
        let frees = Some(device.pool().frees());
        for ((owner, _), (operand, call)) in &self.buffers {
            let is_unchanged = matches!(owner, Owner::Buffer(_)) && frees == self.frees_at_check;
            let address = operand.extent.start;
            require!(
                is_unchanged || Owner::of(device, address) == Some(*owner),
                "the buffer at {address:#x}, which call {} of the program uses, was freed or \
                 resized, or its lease released; record again, or use a scope",
                call + 1
            );
            leases::check(operand.extent.addresses(), operand.is_written(), stream)?;
        }
        self.frees_at_check = frees;
        held::before_access(stream.id(), &[Operand::ANYWHERE])?;
        if let Some(slot) = &self.fault_slot {
            device.faults().hand_over(slot, stream.number());
        }
        // SAFETY: the caller's promise, and Keel's own buffers were just found alive.
        unsafe { self.graphs.run(stream, work, Some(0))? };
        if stream.is_immediate() { stream.report_faults() } else { Ok(()) }
    }

    pub(super) fn new(device: &Device) -> Self {
        Self {
            device: device.clone(),
            calls: Vec::new(),
            buffers: BTreeMap::new(),
            frees_at_check: None,
            graphs: GraphCache::default(),
            fault_slot: None,
            arena: Arena::new(device),
        }
    }

    /// Keeps `work` of the call that is `open`.
    pub(super) fn hold(
        &mut self,
        stream: &Stream,
        open: &mut Call,
        work: Option<Work>,
    ) -> Result<()> {
        let (ours, theirs) = (&self.device, stream.device());
        require!(ours == theirs, "the recording is on {ours}, but the call is on {theirs}");
        Call::append(&mut self.calls, open, work);
        for operand in &open.operands {
            if let Some(owner) = Owner::of(ours, operand.extent.start) {
                let first_use = (*operand, self.calls.len() - 1);
                self.buffers.entry((owner, operand.is_written())).or_insert(first_use);
            }
        }
        Ok(())
    }

    pub(super) fn note_allocation(&mut self, memory: Extent) {
        self.arena.note_allocation(memory, self.calls.len());
    }

    /// Where its calls note bad indices, whichever thread and stream run them.
    pub(super) fn fault_slot(&mut self, stream: &Stream) -> Result<FaultSlot> {
        let (faults, gpu) = (self.device.faults(), self.device.gpu());
        Ok(match &self.fault_slot {
            Some(reserved) => reserved.slot,
            None => self.fault_slot.insert(faults.reserve(stream.number(), gpu)?).slot,
        })
    }

    /// Fails if a buffer that was made while recording, and outlives it, is set to a first value
    /// and then updated. It may be an optimiser's state, to be set once, or a sum, to be set anew.
    pub(super) fn check_no_state_is_reset(&self) -> Result<()> {
        for (memory, calls_before) in self.arena.live() {
            require!(
                !updates_first_value(&self.calls[*calls_before..], memory),
                "the buffer at {:#x} was made while recording, outlives the recording, and is \
                 updated in it, so every run would start it afresh; make it before the recording, \
                 or use a scope",
                memory.start
            );
        }
        Ok(())
    }
}

fn updates_first_value(calls: &[Call], memory: &Extent) -> bool {
    let touches = |operand: &&Operand| operand.extent.overlaps(memory);
    let uses: Vec<&Call> =
        calls.iter().filter(|call| call.operands.iter().any(|it| touches(&it))).collect();
    let is_fill = |call: &Call| call.operands.iter().all(|it| it.access == Access::Write);
    let fills = uses.iter().take_while(|call| is_fill(call)).count();
    let (mut overwritten, mut read_from_fill) = (Vec::<Extent>::new(), Vec::<Extent>::new());
    for call in uses.iter().skip(fills).filter(|_| fills > 0) {
        let operands = || call.operands.iter().filter(touches);
        for read in operands().filter(|operand| operand.access != Access::Write) {
            if !overwritten.iter().any(|extent| extent.contains(&read.extent)) {
                read_from_fill.push(read.extent);
            }
        }
        for written in operands().filter(|operand| operand.is_written()) {
            if read_from_fill.iter().any(|extent| extent.overlaps(&written.extent)) {
                return true;
            }
            overwritten.push(written.extent);
        }
    }
    false
}
