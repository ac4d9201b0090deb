//! A fusion's steps as loads, formulas and stores, apart from their addresses, shapes and scalars.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::element::Kind;
use crate::launch::args::{Divisor, Rows};
use crate::ops::map::args::MapInput;
use crate::program::fusion::Fusion;

/// Where [`Words`] has the steps' columns as a `Divisor`, for a reduction that takes their matrix
/// as one long row.
pub(super) const COLUMNS_WORD: u16 = 0;

/// What one element of a generated kernel goes through. All loads come first, and all stores last.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Dataflow {
    pub loads: SmallVec<[Load; 8]>,
    pub formulas: SmallVec<[Formula; 8]>,
    pub stores: SmallVec<[Store; 4]>,
    /// The inputs of a closing reduction.
    pub reduced: SmallVec<[Value; 2]>,
    /// The length of its [`Words`].
    pub words: usize,
}

/// The arguments of a dataflow. An operand's `Rows` take two, and an `f32` is in the low half of one.
pub(super) struct Words(pub SmallVec<[u64; 32]>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Value {
    Zero,
    /// By its place among the loads.
    Loaded(u8),
    /// By its place among the formulas.
    Computed(u8),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Load {
    /// Its place among the words.
    pub operand: u16,
    /// It has one element for each row.
    pub is_column: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Formula {
    /// The function's number.
    pub function: u8,
    pub inputs: [Value; 4],
    /// Their places among the words.
    pub scalars: Range<u16>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Store {
    pub operand: u16,
    pub formula: u8,
}

struct Builder<'a> {
    fusion: &'a Fusion,
    dataflow: Dataflow,
    words: Words,
}

impl Dataflow {
    /// Of a fusion and the inputs of its closing reduction.
    pub(super) fn of(fusion: &Fusion, reduced: &[MapInput]) -> (Self, Words) {
        let steps = fusion.steps.len();
        let Divisor { value, reciprocal } = Divisor::new(fusion.form.cols);
        let words = Words(smallvec![value as u64, reciprocal]);
        let mut builder = Builder { fusion, dataflow: Self::default(), words };
        (0..steps).for_each(|index| builder.add_step(index));
        let reduced = reduced.iter().map(|input| builder.value_of(*input)).collect();
        (Self { reduced, words: builder.words.0.len(), ..builder.dataflow }, builder.words)
    }

    /// The operands that are loaded or stored in whole packs.
    pub(super) fn matrices(&self, words: &Words) -> impl Iterator<Item = Rows> {
        let loaded = self.loads.iter().filter(|load| !load.is_column).map(|load| load.operand);
        let stored = self.stores.iter().map(|store| store.operand);
        stored.chain(loaded).map(|operand| words.rows_at(operand))
    }
}

/// It is looked up at every launch, and its functions tell most dataflows apart.
impl Hash for Dataflow {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let add = |sum: u64, formula: &Formula| sum.rotate_left(7) ^ u64::from(formula.function);
        state.write_u64(self.formulas.iter().fold(self.words as u64, add));
    }
}

impl Words {
    pub(super) fn rows_at(&self, operand: u16) -> Rows {
        let [start, stride] = [0, 1].map(|nth| self.0[usize::from(operand) + nth] as usize);
        Rows { start, stride }
    }

    fn next_place(&self) -> u16 {
        self.0.len() as u16
    }
}

impl Builder<'_> {
    fn add_step(&mut self, index: usize) {
        let step = &self.fusion.steps[index];
        let inputs = step.job.inputs.map(|input| self.value_of(input));
        let first_scalar = self.words.next_place();
        let bits = |scalar: &f64| match step.kind {
            Kind::F64 => scalar.to_bits(),
            _ => (*scalar as f32).to_bits().into(),
        };
        self.words.0.extend(step.job.scalars[..step.function.scalars()].iter().map(bits));
        let scalars = first_scalar..self.words.next_place();
        self.dataflow.formulas.push(Formula { function: step.function as u8, inputs, scalars });
        if self.fusion.is_stored[index] {
            let operand = self.operand(step.job.target);
            self.dataflow.stores.retain(|earlier| earlier.operand != operand);
            self.dataflow.stores.push(Store { operand, formula: index as u8 });
        }
    }

    /// What an input holds after the steps so far.
    fn value_of(&mut self, input: MapInput) -> Value {
        if input.rows.start == 0 {
            return Value::Zero;
        }
        let earlier = &self.fusion.steps[..self.dataflow.formulas.len()];
        let writer = earlier.iter().rposition(|step| step.job.target.start == input.rows.start);
        if let Some(writer) = writer {
            return Value::Computed(writer as u8);
        }
        let load = Load { operand: self.operand(input.rows), is_column: input.step == 0 };
        let loads = &mut self.dataflow.loads;
        let index = loads.iter().position(|known| *known == load).unwrap_or_else(|| {
            loads.push(load);
            loads.len() - 1
        });
        Value::Loaded(index as u8)
    }

    fn operand(&mut self, mut rows: Rows) -> u16 {
        if self.fusion.form.rows == 1 {
            rows.stride = 0;
        }
        let Dataflow { loads, stores, .. } = &self.dataflow;
        let mut known = loads.iter().map(|it| it.operand).chain(stores.iter().map(|it| it.operand));
        known.find(|operand| self.words.rows_at(*operand) == rows).unwrap_or_else(|| {
            let place = self.words.next_place();
            self.words.0.extend([rows.start as u64, rows.stride as u64]);
            place
        })
    }
}
