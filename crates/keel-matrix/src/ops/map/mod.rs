//! Element-wise functions, with inputs broadcast along rows or columns.

pub(crate) mod args;
mod cpu;
mod function;
mod gpu;
mod sequence;
mod special;
mod step;
mod tile;

pub use function::Function;
pub(crate) use function::norm_slope;
use keel_core::internal::{Submit, Work};
use keel_core::{Result, Stream, View, ViewMut, require};

use self::args::{MapCall, MapInput};
pub(crate) use self::sequence::Sequence;
pub(crate) use self::step::Step;
pub(crate) use self::tile::Body;
use crate::launch::operand::{Rows, Shape, operands};
use crate::{Input, Real};

/// Sets each element of `target` to `function` of the inputs' elements and the scalars.
///
/// An input has the target's shape, or one row that serves every row, or one column that serves
/// every column, or one element.
pub fn map<T: Real>(
    stream: &Stream,
    target: ViewMut<'_, T>,
    function: Function,
    inputs: &[Input<'_, T>],
    scalars: &[f64],
) -> Result<()> {
    let target = target.view();
    let mut job = MapCall::new(stream, target, function, inputs, scalars)?;
    if target.is_empty() {
        return Ok(());
    }
    let mut call = stream.call(operands(target, inputs))?;
    let step = Step { kind: T::KIND, function: job.simplify(function), job };
    call.allow_overlap();
    if call.hold_as(stream, || step)? {
        return Ok(());
    }
    // SAFETY: the operands were checked, and the work touches only their elements.
    unsafe { stream.submit(step.work(stream)?) }
}

impl Step {
    /// The work that runs it by itself.
    pub(crate) fn work(&self, stream: &Stream) -> Result<Work> {
        let step = Self { job: self.job.flattened(), ..*self };
        if stream.device().is_gpu() { gpu::work(stream, step) } else { cpu::work(step) }
    }
}

impl MapCall {
    #[inline(always)]
    fn new<T: Real>(
        stream: &Stream,
        target: View<'_, T>,
        function: Function,
        inputs: &[Input<'_, T>],
        scalars: &[f64],
    ) -> Result<Self> {
        let (wanted, given) =
            ((function.inputs(), function.scalars()), (inputs.len(), scalars.len()));
        crate::launch::operand::check_counts(&function, wanted, given)?;
        let (rows, cols) = target.shape();
        let mut job = Self {
            target: Rows::of(stream, target, "the target")?,
            inputs: Default::default(),
            rows,
            cols,
            scalars: [0, 1].map(|nth| scalars.get(nth).map_or(0.0, |x| T::narrow(*x).widen())),
        };
        for (source, input) in job.inputs.iter_mut().zip(inputs) {
            let view = input.or_target(target);
            let (height, width) = view.shape();
            require!(
                (height == rows || height == 1) && (width == cols || width == 1),
                "an input of {} does not fit a target of {}",
                Shape(view.shape()),
                Shape(target.shape())
            );
            let Rows { start, stride } = Rows::same_or_apart(stream, view, target)?;
            let stride = if height == 1 { 0 } else { stride };
            *source = MapInput { rows: Rows { start, stride }, step: usize::from(width != 1) };
        }
        Ok(job)
    }

    /// Drops an input that must not be read, and turns the common powers into cheap functions.
    fn simplify(&mut self, function: Function) -> Function {
        if function.accumulates() && self.scalars[1] == 0.0 {
            self.inputs[function.inputs() - 1] = MapInput::default();
        }
        match (function, self.scalars[0]) {
            (Function::Pow, 1.0) => Function::Copy,
            (Function::Pow, -1.0) => Function::Reciprocal,
            (Function::Pow, 0.5) => Function::Sqrt,
            (Function::Pow, 2.0) => {
                self.inputs[1] = self.inputs[0];
                Function::Multiply
            }
            _ => function,
        }
    }
}
