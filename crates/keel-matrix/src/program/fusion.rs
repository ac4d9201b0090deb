//! Kernel fusion: element-wise calls as one pass over memory.

use smallvec::SmallVec;

use super::dead_stores::Fate;
use super::form::Form;
use super::node::Node;
use super::pass::{MOST_MEMBERS, Pass};
use crate::ops::map::Step;
use crate::ops::map::args::MapInput;

/// Steps of one form, in which each element of a result depends only on the same element of
/// earlier results. An input that starts where a target does is that target.
pub(super) struct Fusion {
    pub form: Form,
    pub steps: Vec<Step>,
    /// For each step, whether anything but later steps may read its result.
    pub is_stored: SmallVec<[bool; MOST_MEMBERS]>,
}

impl Fusion {
    /// The element-wise calls of a pass of this form.
    pub(super) fn of(form: Form, pass: &Pass, nodes: &[Node], fates: &[Fate]) -> Self {
        let members = &pass.members[..pass.members.len() - usize::from(pass.ends_in_reduction)];
        let step = |index: &usize| nodes[*index].step_in(form).expect("the call takes the form");
        let is_fused = |reader| pass.members.contains(&reader);
        let is_stored = members.iter().map(|&it| fates[it].needs_store(it, is_fused)).collect();
        Self { form, steps: members.iter().map(step).collect(), is_stored }
    }

    /// Stores what a reduction of `inputs` reads, so that it can run by itself.
    pub(super) fn store(&mut self, inputs: &[MapInput]) {
        for input in inputs {
            let writes = |step: &Step| step.job.target.start == input.rows.start;
            if let Some(last) = self.steps.iter().rposition(writes) {
                self.is_stored[last] = true;
            }
        }
    }

    /// As one long row, if no operand has gaps.
    pub(super) fn flattened(mut self) -> Self {
        let length = self.form.rows * self.form.cols;
        if self.steps.iter().all(|step| step.job.reshaped(1, length).is_some()) {
            self.steps.iter_mut().for_each(|step| step.job = step.job.flattened());
            self.form = Form { rows: 1, cols: length, ..self.form };
        }
        self
    }

    /// The later steps that read the result of this one.
    pub(super) fn readers(&self, step: usize) -> impl Iterator<Item = usize> {
        let start = self.steps[step].job.target.start;
        let rewrites = |later: &usize| self.steps[*later].job.target.start == start;
        let end = (step + 1..self.steps.len()).find(rewrites).map_or(self.steps.len(), |it| it + 1);
        let reads = move |later: &usize| {
            self.steps[*later].job.inputs.iter().any(|input| input.rows.start == start)
        };
        (step + 1..end).filter(reads)
    }
}
