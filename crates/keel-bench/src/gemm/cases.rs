//! The products that are timed.

use anyhow::{Context, Result};
use fastrand::Rng;

/// An element from a random source, and its row and column in memory.
pub(super) type Data = fn(&mut Rng, usize, usize) -> f64;

/// C of `m` x `n` from factors with the inner dimension `k`. Arrays are for A, B and C.
#[derive(Clone, Copy, Debug)]
pub(super) struct Case {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    /// Members of a batch, which are stacked.
    pub members: usize,
    pub transposed: [bool; 2],
    pub strides: [usize; 3],
    /// Elements from an aligned address.
    pub offsets: [usize; 3],
    pub beta: f64,
    /// Whether B is the transpose of A.
    pub is_symmetric: bool,
    /// How often it counts in a sum of times.
    pub weight: f64,
}

/// Finite but awkward values, for both factors.
pub(super) const DATA: [(&str, Data); 5] = [
    ("heavy tails", |random, _, _| normal(random) * (3.0 * normal(random)).exp()),
    ("scaled columns", |random, _, column| normal(random) * 10f64.powi((column % 13) as i32 - 6)),
    ("cosines", |_, row, column| {
        (std::f64::consts::PI / 2048.0 * (column as f64 + 0.5) * row as f64).cos()
    }),
    ("triangles", |random, row, column| if column <= row { normal(random) } else { 0.0 }),
    ("bands", |random, row, column| if column.abs_diff(row) <= 8 { normal(random) } else { 0.0 }),
];

impl Case {
    /// With no gaps between rows.
    pub(super) fn new([m, n, k]: [usize; 3], transposed: [bool; 2]) -> Self {
        let (strides, offsets) = ([0; 3], [0; 3]);
        let case = Self {
            m,
            n,
            k,
            members: 1,
            transposed,
            strides,
            offsets,
            beta: 0.0,
            is_symmetric: false,
            weight: 1.0,
        };
        Self { strides: [0, 1, 2].map(|operand| case.stored_shape(operand).1), ..case }
    }

    /// The rows and columns in memory of one member's operand.
    pub(super) fn stored_shape(&self, operand: usize) -> (usize, usize) {
        let (rows, cols) = [(self.m, self.k), (self.k, self.n), (self.m, self.n)][operand];
        if self.transposed.get(operand) == Some(&true) { (cols, rows) } else { (rows, cols) }
    }

    pub(super) fn multiply_adds(&self) -> usize {
        self.m * self.n * self.k * self.members
    }

    pub(super) fn name(&self) -> String {
        let [a, b] = self.transposed.map(|transposed| if transposed { 'T' } else { 'N' });
        let batch = if self.members > 1 { format!("{} of ", self.members) } else { String::new() };
        format!("{batch}{}x{}x{} {a}{b}", self.m, self.n, self.k)
    }
}

pub(super) fn squares() -> Vec<Case> {
    let transposes = [[false, false], [true, false], [false, true], [true, true]];
    [2048, 4096, 8192]
        .iter()
        .flat_map(|&n| transposes.map(|each| Case::new([n; 3], each)))
        .collect()
}

/// 100 shapes of over 10⁸ multiply-adds, each side log-uniform from 32 to 8192. Half the operands
/// have no gaps, and the others any stride and offset.
pub(super) fn random() -> Vec<Case> {
    let mut random = Rng::with_seed(20_270_104);
    let draw = || {
        let sides = [(); 3].map(|()| (32.0 * 256f64.powf(random.f64())) as usize);
        let mut case = Case::new(sides, [random.bool(), random.bool()]);
        case.beta = random.bool().into();
        for operand in 0..3 {
            if random.bool() {
                case.strides[operand] += random.usize(..64);
                case.offsets[operand] = random.usize(..4);
            }
        }
        case
    };
    std::iter::repeat_with(draw)
        .filter(|case| case.multiply_adds() > 100_000_000)
        .take(100)
        .collect()
}

/// The products of a small network's training step at batch 256, and of an LSTM's at batch 64.
pub(super) fn small() -> Vec<Case> {
    let layer = |batch, inputs, outputs| {
        let forward = Case::new([batch, outputs, inputs], [false; 2]);
        let backward = Case::new([batch, inputs, outputs], [false, true]);
        let update = Case { beta: 1.0, ..Case::new([inputs, outputs, batch], [true, false]) };
        [forward, backward, update]
    };
    let [forward, backward, _] = layer(64, 1024, 4096).map(|case| Case { beta: 1.0, ..case });
    let layers = [layer(256, 440, 1024), layer(256, 1024, 1024), layer(256, 1024, 3000)];
    layers.into_iter().flatten().chain([forward, backward]).collect()
}

pub(super) fn batches() -> Vec<Case> {
    let all = [(512, [64; 3]), (96, [512, 512, 64]), (16, [1024; 3])];
    all.map(|(members, sides)| Case { members, ..Case::new(sides, [false; 2]) }).into()
}

/// The products of one step of some Kaldi workloads, each with its workload's name.
pub(super) fn kaldi() -> Result<Vec<(&'static str, Case)>> {
    let parse = |line: &'static str| {
        let fields: Vec<&str> = line.split(',').collect();
        let numbers: Vec<usize> =
            fields[3..].iter().map(|x| x.parse()).collect::<Result<_, _>>()?;
        let [ta, tb, m, n, k, lda, ldb, ldc, beta, a, b, c] =
            numbers.try_into().ok().context("15 fields")?;
        let case = Case {
            strides: [lda, ldb, ldc],
            offsets: [a, b, c],
            beta: beta as f64,
            is_symmetric: fields[1] == "syrk",
            weight: fields[2].parse()?,
            ..Case::new([m, n, k], [ta == 1, tb == 1])
        };
        Ok((fields[0], case))
    };
    include_str!("kaldi.csv").lines().skip(1).map(parse).collect()
}

fn normal(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}
