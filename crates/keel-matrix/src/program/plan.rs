//! Turning held calls into the work that is submitted.

use keel_core::internal::Work;
use keel_core::internal::scope::{Call, Plan};
use keel_core::{Result, Stream};

use super::dead_stores::{self, Fate};
use super::fusion::Fusion;
use super::generated::{self, Generated};
use super::node::{FusedProduct, Node, Role};
use super::pass::Pass;
use super::{column_ranges, cpu, grouping, interpreter, overlap, padding, products, sequences};
use crate::ops::map::Step;
use crate::ops::map::args::MapInput;
use crate::ops::reduce::held::{FirstWork, HeldReduction};

/// Makes the work of passes.
struct Lowering<'a> {
    stream: &'a Stream,
    nodes: &'a [Node<'a>],
    fates: &'a [Fate],
    /// A kernel that a pass wanted is not ready yet.
    is_provisional: bool,
}

/// Work that gives the bits of the calls made one by one, for a graph or a CPU.
pub(super) fn plan(stream: &Stream, calls: &[Call]) -> Result<Plan> {
    make_plan(stream, calls, false)
}

/// The same in fewer launches, for work that no graph will replay.
pub(super) fn plan_once(stream: &Stream, calls: &[Call]) -> Result<Plan> {
    make_plan(stream, calls, stream.device().is_gpu())
}

fn make_plan(stream: &Stream, calls: &[Call], makes_sequences: bool) -> Result<Plan> {
    let mut nodes = padding::split(Node::of_each(calls));
    products::fuse(&mut nodes);
    let nodes = &column_ranges::split(nodes);
    let fates = &dead_stores::fates(nodes);
    let passes = grouping::passes(nodes, fates);
    let mut lowering = Lowering { stream, nodes, fates, is_provisional: false };
    let mut order = overlap::in_groups(nodes, &passes);
    if makes_sequences {
        sequences::gather(nodes, &mut order);
    }
    let work = overlap::arrange(nodes, &order, |rest, work| {
        if makes_sequences && let Some((sequence, count)) = sequences::first(stream, nodes, rest)? {
            work.push(sequence);
            return Ok(count);
        }
        lowering.add(rest[0].pass, work).map(|()| 1)
    })?;
    Ok(Plan { work, passes: passes.len(), is_provisional: lowering.is_provisional })
}

impl Lowering<'_> {
    fn add(&mut self, pass: &Pass, work: &mut Vec<Work>) -> Result<()> {
        let last = &self.nodes[pass.members[pass.members.len() - 1]];
        if let Role::Product(FusedProduct { held, before, steps }) = &last.role {
            work.extend(held.with_epilogue(self.stream, *before, steps)?);
            return Ok(());
        }
        if let ([_], Role::Step(step)) = (&pass.members[..], &last.role)
            && has_own_kernel(step)
        {
            work.push(step.work(self.stream)?);
            return Ok(());
        }
        let is_fused = pass.members.len() > 1 || matches!(last.role, Role::Step(_));
        let Some(form) = pass.form.filter(|_| is_fused) else {
            work.extend_from_slice(&last.call.work);
            return Ok(());
        };
        let fusion = Fusion::of(form, pass, self.nodes, self.fates);
        let Role::Reduction(reduction) = last.role else { return self.add_steps(fusion, work) };
        let is_together = self.add_steps_and_reduction(fusion, reduction, work)?;
        work.extend_from_slice(&last.call.work[usize::from(is_together)..]);
        Ok(())
    }

    fn add_steps(&mut self, fusion: Fusion, work: &mut Vec<Work>) -> Result<()> {
        if let [step] = &fusion.steps[..]
            && has_own_kernel(step)
        {
            work.push(step.work(self.stream)?);
            return Ok(());
        }
        let fusion = fusion.flattened();
        if !self.stream.device().is_gpu() {
            work.push(cpu::work(&fusion)?);
            return Ok(());
        }
        match self.if_ready(generated::work(self.stream, &fusion)?) {
            Some(generated) => work.push(generated),
            None => work.extend(interpreter::work(self.stream, &fusion)?),
        }
        Ok(())
    }

    /// Returns whether the steps' work includes the reduction's first.
    fn add_steps_and_reduction(
        &mut self,
        mut fusion: Fusion,
        reduction: &HeldReduction,
        work: &mut Vec<Work>,
    ) -> Result<bool> {
        let call = &reduction.origin.call;
        let inputs = [call.x, call.y].map(|rows| MapInput { rows, step: 1 });
        let inputs = &inputs[..call.reduction.inputs()];
        if reduction.first_work.rows() == 1 {
            fusion = fusion.flattened();
        }
        let together = match &reduction.first_work {
            FirstWork::Gpu(first) => {
                self.if_ready(generated::work_with_reduction(self.stream, &fusion, inputs, first)?)
            }
            FirstWork::Cpu(first) => {
                fusion.store(inputs);
                Some(cpu::work_with_reduction(&fusion, first.clone())?)
            }
        };
        let Some(together) = together else {
            fusion.store(inputs);
            return self.add_steps(fusion, work).map(|()| false);
        };
        work.push(together);
        Ok(true)
    }

    fn if_ready(&mut self, generated: Generated) -> Option<Work> {
        self.is_provisional |= matches!(generated, Generated::NotYet);
        let Generated::Ready(work) = generated else { return None };
        Some(work)
    }
}

/// A function's own kernel cannot do without its first input, as a fill does.
fn has_own_kernel(step: &Step) -> bool {
    step.job.inputs[0].rows.start != 0
}
