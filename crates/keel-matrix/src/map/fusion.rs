//! Runs of recorded element-wise calls, in one pass over memory.

use keel_core::recording::Call;
use keel_core::{Module, Result, Stream, View};

use super::{Function, Job, cpu};
use crate::gpu::{self, Grid, Packing, typed};
use crate::operand::{Rows, recorded_inputs};
use crate::{Kind, Real};

static KERNELS: Module = keel_core::module!("fused");

// These mirror fused.cu.
const MAX_STEPS: usize = 16;
const MAX_INPUTS: usize = 3;

/// What marks a recorded call as element-wise.
#[derive(Clone, Copy)]
pub(super) struct Note(pub Kind, pub Function);

/// Calls of one shape, in which each element of a result depends only on the same element of
/// earlier results. Any order of the elements then gives the same bits.
pub(crate) struct Fusion {
    kind: Kind,
    steps: Vec<(Function, Job)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(i64)]
enum Origin {
    #[default]
    Column,
    Memory,
    Previous,
    Zero,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Source {
    rows: Rows,
    origin: Origin,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Step {
    target: Rows,
    inputs: [Source; MAX_INPUTS],
    scalars: [f64; 2],
    function: usize,
}

#[repr(C)]
struct Args {
    steps: [Step; MAX_STEPS],
    anchor: Rows,
    later: [Rows; 4],
    count: usize,
    rows: usize,
    packing: Packing,
    columns_apart: usize,
}

impl Fusion {
    /// Fuses as many of the first calls as it can, if that is two or more.
    pub(crate) fn of_first(stream: &Stream, calls: &[Call]) -> Result<Option<Self>> {
        let Some(&Note(kind, _)) = calls.first().and_then(Call::note) else { return Ok(None) };
        let mut steps = kind.pick([fusable::<f32>, fusable::<f64>])(stream, calls)?;
        let mut flat = steps.clone();
        flat.iter_mut().for_each(|(_, job)| job.flatten());
        if flat.iter().all(|(_, job)| job.rows == 1) {
            steps = flat;
        }
        Ok((steps.len() > 1).then_some(Self { kind, steps }))
    }

    /// How many calls it stands for.
    pub(crate) fn calls(&self) -> usize {
        self.steps.len()
    }

    /// # Safety
    /// The calls' operands are still valid.
    pub(crate) unsafe fn run(&self, stream: &Stream) -> Result<()> {
        if !stream.device().is_gpu() {
            return cpu::run_fused(stream, self.kind, &self.steps);
        }
        let (kind, Job { target: anchor, rows, cols, .. }) = (self.kind, self.steps[0].1);
        let packing = Packing::aligned(kind, Some(anchor), cols);
        let tune = std::env::var("T_PACKS").map_or(0, |x| x.parse().unwrap());
        let (kernels, packs) = match (packing.per_row.value, rows * cols * kind.size() >= 4 << 20) {
            _ if tune == 1 => (typed!("fused"), 1),
            _ if tune == 2 => (typed!("fused_two"), 2),
            (128.., true) => (typed!("fused_long"), 4),
            (64.., true) => (typed!("fused_two"), 2),
            _ => (typed!("fused"), 1),
        };
        let packing = packing.shared_out(packs);
        let (steps, count, columns_apart) = (self.steps_for_gpu(), self.calls(), packing.per_row.value * kind.lanes());
        let mut later = [Rows::default(); 4];
        let mut seen: Vec<_> = steps[0].inputs.iter().map(|input| input.rows).collect();
        seen.extend(self.steps.iter().map(|(_, job)| job.target));
        let is_new = |input: &&Source| input.origin == Origin::Memory && input.rows.stride > 0 && !seen.contains(&input.rows) && { seen.push(input.rows); true };
        let new = steps[1..count].iter().flat_map(|step| &step.inputs).filter(is_new);
        later.iter_mut().zip(new).for_each(|(rows, input)| *rows = input.rows);
        if std::env::var_os("T_NOPRE").is_some() { later = Default::default(); }
        let args = Args { steps, anchor, later, count, rows, packing, columns_apart };
        let grid = Grid::of_threads(rows * packing.per_row.value);
        // SAFETY: the caller's promise; the kernel touches only the operands' elements.
        unsafe { gpu::launch(stream, "map.fused", (&KERNELS, kind.pick(kernels)), grid, &args) }
    }

    /// Takes the latest result from registers, and drops stores that nothing would see.
    fn steps_for_gpu(&self) -> [Step; MAX_STEPS] {
        let mut steps = [Step::default(); MAX_STEPS];
        let mut previous = 0;
        for (step, (function, job)) in steps.iter_mut().zip(&self.steps) {
            let inputs = std::array::from_fn(|nth| {
                let super::Source { rows, step } = job.inputs[nth];
                let origin = match (rows.start, step) {
                    (0, _) => Origin::Zero,
                    (start, _) if start == previous => Origin::Previous,
                    (_, 0) => Origin::Column,
                    _ => Origin::Memory,
                };
                Source { rows, origin }
            });
            let function = *function as usize | function.inputs() << 8;
            *step = Step { target: job.target, inputs, scalars: job.scalars, function };
            previous = job.target.start;
        }
        for nth in 0..self.calls() {
            let start = steps[nth].target.start;
            let loads = |step: &Step| step.inputs.iter().any(|input| input.rows.start == start && input.origin != Origin::Previous);
            let next_use = steps[nth + 1..].iter().find(|step| loads(step) || step.target.start == start);
            if next_use.is_some_and(|step| !loads(step)) {
                steps[nth].target = Rows::default();
            }
        }
        steps
    }
}

/// The first calls, for as long as every target is exactly, or not at all, each other operand.
fn fusable<T: Real>(stream: &Stream, calls: &[Call]) -> Result<Vec<(Function, Job)>> {
    let mut steps = Vec::new();
    for (nth, call) in calls.iter().enumerate().take(MAX_STEPS) {
        let Some(&Note(kind, function)) = call.note() else { break };
        let respects = |writer: &Call, other: &Call| {
            let target = writer.view::<T>(0);
            other.views(0).into_iter().all(|view: View<'_, T>| Rows::same_or_apart(stream, view, target).is_ok())
        };
        let joins = |earlier: &Call| earlier.view::<T>(0).shape() == call.view::<T>(0).shape() && respects(earlier, call) && respects(call, earlier);
        if kind != T::KIND || call.view::<T>(0).is_empty() || !calls[..nth].iter().all(joins) {
            break;
        }
        let mut job = Job::new::<T>(stream, call.view(0), function, &recorded_inputs(call), &call.scalars)?;
        let function = job.simplify(function);
        // Powers are long code, and slow enough to gain nothing.
        if function.inputs() > MAX_INPUTS || matches!(function, Function::Pow | Function::PowAbs | Function::NormGradient) {
            break;
        }
        steps.push((function, job));
    }
    Ok(steps)
}
