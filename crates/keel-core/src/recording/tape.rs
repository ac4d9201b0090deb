//! The calls of a finished recording, and what may change about them.

use bytemuck::Pod;

use super::{Call, Mode, Operand, check_without_running, mode, unrecordable};
use crate::pool::Block;
use crate::{Device, Result, Stream, View, require};

/// Recorded calls, with the temporaries that they use.
pub struct Tape {
    device: Device,
    calls: Vec<Call>,
    scalars: Vec<Declared>,
    pub(super) temporaries: Vec<Block>,
    /// The pools' counts of frees when every buffer was last seen alive.
    checked_at: Option<[u64; 2]>,
}

/// A scalar of a recording, counted from 0 in the order of declaration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar(pub usize);

struct Declared {
    value: f64,
    /// The call, the place among its scalars, and 1 or -1.
    uses: Vec<(usize, usize, f64)>,
}

impl Tape {
    pub(super) fn new(device: &Device) -> Self {
        Self {
            device: device.clone(),
            calls: Vec::new(),
            scalars: Vec::new(),
            temporaries: Vec::new(),
            checked_at: None,
        }
    }

    /// The calls, once it is certain that they can run on `stream` and that their buffers live.
    pub fn calls(&mut self, stream: &Stream) -> Result<&mut [Call]> {
        if mode() == Mode::Record {
            return Err(unrecordable("running a program"));
        }
        let (device, frees) =
            (&self.device, [self.device.pool().frees(), self.device.pinned_pool().frees()]);
        require!(
            stream.device() == device,
            "the program was recorded on {device}, not on {}",
            stream.device()
        );
        if self.checked_at != Some(frees) {
            for (number, call) in self.calls.iter().enumerate() {
                let dead = call
                    .operands
                    .iter()
                    .find(|operand| operand.is_gone())
                    .map(|operand| operand.start);
                require!(
                    dead.is_none(),
                    "the buffer at {:#x}, which call {} of the program uses, was freed or resized, or its lease released; rebind it or record again",
                    dead.unwrap_or(0),
                    number + 1
                );
            }
            self.checked_at = Some(frees);
        }
        Ok(&mut self.calls)
    }

    /// The device that it was recorded on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Gives a scalar a new value, and returns whether that is a change.
    pub fn set_scalar(&mut self, Scalar(index): Scalar, value: f64) -> Result<bool> {
        require!(
            index < self.scalars.len(),
            "there is no scalar {index} among the program's {}",
            self.scalars.len()
        );
        let scalar = &mut self.scalars[index];
        scalar
            .uses
            .iter()
            .for_each(|&(call, place, sign)| self.calls[call].scalars[place] = sign * value);
        Ok(std::mem::replace(&mut scalar.value, value).to_bits() != value.to_bits())
    }

    /// Moves every operand that lies in `old` to the same place in `new`, which has the same
    /// shape and stride. `old` is not read, and may have been freed. On an error nothing changes.
    pub fn rebind<T: Pod>(&mut self, old: *const T, new: View<'_, T>) -> Result<()> {
        let stream = self.device.current_stream();
        let new = Operand::of(&stream, new)?;
        let old = new.moved_to(old.addr());
        let lies_in_old = |operand: &Operand| operand.bytes().overlaps(&old.bytes());
        // An operand that was just rebound may have taken the address of one that is gone.
        let mut all = self.calls.iter().flat_map(|call| &call.operands);
        let any_is_gone = all.any(|operand| lies_in_old(operand) && operand.is_gone());
        let mut moved = Vec::new();
        for (number, call) in self.calls.iter().enumerate() {
            for (place, operand) in call
                .operands
                .iter()
                .enumerate()
                .filter(|(_, it)| lies_in_old(it) && it.is_gone() == any_is_gone)
            {
                require!(
                    old.holds(operand),
                    "an operand of call {} is only partly in the memory to be rebound; is the shape or stride another?",
                    number + 1
                );
                moved.push((
                    number,
                    place,
                    operand.moved_to(operand.start - old.start + new.start),
                ));
            }
        }
        require!(!moved.is_empty(), "no operand of the program is at {:#x}", old.start);
        let mut exchange = |calls: &mut [Call]| {
            moved.iter_mut().for_each(|(call, place, other)| {
                std::mem::swap(&mut calls[*call].operands[*place], other)
            });
        };
        exchange(&mut self.calls);
        self.checked_at = None;
        let still_valid =
            check_without_running(|| self.calls.iter().try_for_each(|call| call.replay(&stream)));
        still_valid.inspect_err(|_| exchange(&mut self.calls))
    }

    pub(super) fn declare(&mut self, value: f64) -> Result<Scalar> {
        let size = (value as f32).abs();
        require!(
            size.is_normal() && size != 1.0,
            "{value} cannot stand for a scalar, as calls use such values of their own; record with another, and set it afterwards"
        );
        require!(
            !self.scalars.iter().any(|other| (other.value as f32).abs() == size),
            "two scalars cannot both be recorded as {value}"
        );
        self.scalars.push(Declared { value, uses: Vec::new() });
        Ok(Scalar(self.scalars.len() - 1))
    }

    pub(super) fn push(&mut self, device: &Device, call: Call) -> Result<()> {
        require!(
            *device == self.device,
            "the recording is on {}, but the call is on {device}",
            self.device
        );
        for (place, given) in call.scalars.iter().enumerate() {
            // A caller's float has passed through a double on its way here.
            let matches =
                |value: f64| [value, f64::from(value as f32)].map(f64::abs).contains(&given.abs());
            if let Some(scalar) = self.scalars.iter_mut().find(|scalar| matches(scalar.value)) {
                scalar.uses.push((self.calls.len(), place, (given * scalar.value).signum()));
            }
        }
        self.calls.push(call);
        Ok(())
    }

    pub(super) fn check_scalars_are_used(&self) -> Result<()> {
        let unused =
            self.scalars.iter().find(|scalar| scalar.uses.is_empty()).map(|scalar| scalar.value);
        require!(
            unused.is_none(),
            "no recorded call has the scalar {}; declare the very value that the calls receive",
            unused.unwrap_or_default()
        );
        Ok(())
    }
}

impl Drop for Tape {
    fn drop(&mut self) {
        self.temporaries
            .drain(..)
            .for_each(|block| self.device.pool().free(block, self.device.fence()));
    }
}
