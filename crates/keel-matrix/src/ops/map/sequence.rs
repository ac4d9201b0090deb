//! Several small element-wise calls as one launch, in which a block takes the same rows of each.

use keel_core::internal::scope::Overlap;
use keel_core::internal::{Module, Work};
use keel_core::{Result, Stream};
use smallvec::SmallVec;

use super::args::{LONG_SEQUENCE, MapArgs, SHORT_SEQUENCE, SequenceArgs, SequenceStep};
use super::step::Step;
use crate::element::Kind;
use crate::launch::gpu::{self, Grid};
use crate::launch::operand::Rows;

static KERNELS: Module = keel_core::module!("map_sequence");

const MOST_BLOCKS: usize = 256;
/// Of one call. A block takes them in two rounds, and more would be faster in a launch of its own.
const MOST_BLOCK_ELEMENTS: usize = 4096;
/// What a thread takes of a row at a time.
const PACKS: usize = 2;

/// Steps in `f32` with as many rows, of which none depends on another row than its own.
pub(crate) struct Sequence {
    rows: usize,
    steps: SmallVec<[Step; LONG_SEQUENCE]>,
}

/// An operand of a step, in elements.
#[derive(Clone, Copy)]
struct Span {
    start: usize,
    stride: usize,
    cols: usize,
}

impl Sequence {
    pub(crate) fn new(rows: usize) -> Self {
        Self { rows, steps: SmallVec::new() }
    }

    /// Appends all of these steps, or none. Returns which.
    pub(crate) fn extend(&mut self, mut steps: impl Iterator<Item = Step>) -> bool {
        let length = self.steps.len();
        let fits = steps.all(|step| self.fitted(step).map(|it| self.steps.push(it)).is_some());
        if !fits {
            self.steps.truncate(length);
        }
        fits
    }

    /// Its launch overlaps no other.
    pub(crate) fn work(&self, stream: &Stream) -> Result<Work> {
        let mut work = match self.steps.len() {
            ..=SHORT_SEQUENCE => self.launch::<SHORT_SEQUENCE>(stream, "map_sequence_short")?,
            _ => self.launch::<LONG_SEQUENCE>(stream, "map_sequence_long")?,
        };
        work.set_overlap(Overlap::default());
        Ok(work)
    }

    /// The step with the sequence's rows, if it can come next.
    fn fitted(&self, step: Step) -> Option<Step> {
        let cols = step.job.rows * step.job.cols / self.rows;
        let has_room = self.steps.len() < LONG_SEQUENCE
            && step.kind == Kind::F32
            && self.block_rows() * cols <= MOST_BLOCK_ELEMENTS;
        let step = Step { job: has_room.then(|| step.job.reshaped(self.rows, cols))??, ..step };
        let keeps_to_rows = |writer: &Step, other: &Step| {
            let written = Span::new(writer.job.target, writer.job.cols);
            other.spans().all(|span| written.meets_only_within_rows(span, self.rows))
        };
        let commutes =
            |earlier: &Step| keeps_to_rows(earlier, &step) && keeps_to_rows(&step, earlier);
        self.steps.iter().all(commutes).then_some(step)
    }

    fn block_rows(&self) -> usize {
        self.rows.div_ceil(MOST_BLOCKS)
    }

    fn launch<const LENGTH: usize>(&self, stream: &Stream, kernel: &str) -> Result<Work> {
        let encode = |step: &Step| SequenceStep {
            map: MapArgs::along_rows(*step, PACKS),
            inputs: step.function.inputs(),
        };
        let mut steps = [encode(&self.steps[0]); LENGTH];
        steps.iter_mut().zip(&self.steps).skip(1).for_each(|(slot, step)| *slot = encode(step));
        let (count, block_rows) = (self.steps.len() as i32, self.block_rows());
        let args = SequenceArgs { steps, count, block_rows: block_rows as i32 };
        let grid = Grid::of_blocks(self.rows.div_ceil(block_rows));
        gpu::work(stream, "map.fused", (&KERNELS, kernel), grid, args)
    }
}

impl Step {
    fn spans(&self) -> impl Iterator<Item = Span> {
        let inputs = self.job.inputs.iter().filter(|input| input.rows.start != 0);
        let of_inputs =
            inputs.map(|it| Span::new(it.rows, if it.step == 0 { 1 } else { self.job.cols }));
        of_inputs.chain([Span::new(self.job.target, self.job.cols)])
    }
}

impl Span {
    fn new(Rows { start, stride }: Rows, cols: usize) -> Self {
        Self { start: start / size_of::<f32>(), stride, cols }
    }

    /// Whether no row of it shares an element with any other row of `other` than the same.
    fn meets_only_within_rows(self, other: Self, rows: usize) -> bool {
        let lies_before = |a: Self, b: Self| a.start + (rows - 1) * a.stride + a.cols <= b.start;
        let ends_before_next_row = |a: Self, b: Self| a.start + a.cols <= b.start + b.stride;
        rows == 1
            || lies_before(self, other)
            || lies_before(other, self)
            || (self.stride == other.stride
                && ends_before_next_row(self, other)
                && ends_before_next_row(other, self))
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        cases: 4000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn spans_that_pass_share_nothing_between_rows(
        rows in 1..5usize,
        shapes in [(0..30usize, 0..9usize, 1..7usize), (0..30, 0..9, 1..7)],
    ) {
        let [a, b] = shapes.map(|(start, stride, cols)| Span { start, stride, cols });
        let row = |it: Span, nth: usize| (0..it.cols).map(move |col| it.start + nth * it.stride + col);
        let meet = |i: usize, j: usize| i != j && row(a, i).any(|at| row(b, j).any(|it| it == at));
        let crosses_rows = (0..rows).any(|i| (0..rows).any(|j| meet(i, j)));
        assert!(!(crosses_rows && a.meets_only_within_rows(b, rows)));
    }
}
