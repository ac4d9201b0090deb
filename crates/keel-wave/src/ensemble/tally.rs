//! The sums over finished scenarios. They are integers, so their order changes no bit.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use bytemuck::{cast_slice, cast_slice_mut};
use keel_core::{Result, cpu};
use rayon::prelude::*;

use crate::{bad_data, require_data, text};

const MAGIC: &[u8; 8] = b"KEELENS\n";
const VERSION: u64 = 1;
/// What the weights of all scenarios add up to, give or take rounding.
pub(super) const WHOLE_WEIGHT: f64 = (1u64 << 62) as f64;
/// Heights are summed in units of 2^-40 m. Under 10 km and with the weights, that takes 116 bits.
const UNITS_PER_METRE: f32 = (1u64 << 40) as f32;
/// Nodes that a thread adds all of a batch to.
const CHUNK: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Shape {
    /// A hash of everything but the sources that the sums depend on.
    pub settings: u64,
    pub scenarios: usize,
    pub nodes: usize,
    pub thresholds: usize,
}

pub(super) struct Tally {
    shape: Shape,
    /// For each scenario, the hash of its source if it is in the sums, and else 0.
    pub sources: Vec<u64>,
    pub failures: BTreeMap<usize, String>,
    weighted_heights: Vec<u128>,
    pub maxima: Vec<f32>,
    /// For each node, for each threshold.
    exceeding: Vec<u64>,
}

/// A finished scenario.
pub(super) struct Member {
    pub index: usize,
    pub source: u64,
    pub weight: u64,
    pub max_heights: Vec<f32>,
}

impl Tally {
    pub(super) fn new(shape: Shape) -> Result<Self> {
        let purpose = "an ensemble's maps";
        Ok(Self {
            shape,
            sources: vec![0; shape.scenarios],
            failures: BTreeMap::new(),
            weighted_heights: cpu::try_vec(shape.nodes, purpose)?,
            maxima: cpu::try_vec(shape.nodes, purpose)?,
            exceeding: cpu::try_vec(shape.nodes * shape.thresholds, purpose)?,
        })
    }

    pub(super) fn finished(&self) -> impl Iterator<Item = usize> {
        (0..self.sources.len()).filter(|index| self.sources[*index] != 0)
    }

    pub(super) fn add(&mut self, members: &[Member], thresholds: &[f32]) {
        let sums = self.weighted_heights.par_chunks_mut(CHUNK).zip(self.maxima.par_chunks_mut(CHUNK));
        let chunks = sums.zip(self.exceeding.par_chunks_mut(CHUNK * thresholds.len())).enumerate();
        chunks.for_each(|(chunk, ((sums, maxima), exceeding))| {
            for Member { weight, max_heights, .. } in members {
                let heights = max_heights[chunk * CHUNK..][..sums.len()].iter().enumerate();
                for (node, &height) in heights.filter(|(_, height)| **height > 0.0) {
                    sums[node] += u128::from(*weight) * u128::from((height * UNITS_PER_METRE) as u64);
                    maxima[node] = maxima[node].max(height);
                    for (sum, threshold) in exceeding[node * thresholds.len()..].iter_mut().zip(thresholds) {
                        *sum += weight * u64::from(height > *threshold);
                    }
                }
            }
        });
        members.iter().for_each(|member| self.sources[member.index] = member.source);
    }

    /// Adds another tally, unless the two share a scenario: it was then merged before.
    pub(super) fn merge(&mut self, other: Self) {
        if other.finished().any(|index| self.sources[index] != 0) {
            return;
        }
        fn combine<T: Copy>(ours: &mut [T], theirs: &[T], both: impl Fn(T, T) -> T) {
            ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| *ours = both(*ours, *theirs));
        }
        combine(&mut self.sources, &other.sources, u64::max);
        combine(&mut self.weighted_heights, &other.weighted_heights, u128::saturating_add);
        combine(&mut self.maxima, &other.maxima, f32::max);
        combine(&mut self.exceeding, &other.exceeding, u64::saturating_add);
        self.failures.extend(other.failures);
    }

    /// `weight` is that of the finished scenarios.
    pub(super) fn means(&self, weight: u64) -> Vec<f32> {
        let unit = weight as f64 * f64::from(UNITS_PER_METRE);
        self.weighted_heights.iter().map(|sum| (*sum as f64 / unit) as f32).collect()
    }

    /// A map for each threshold.
    pub(super) fn probabilities(&self, weight: u64) -> Vec<f32> {
        let count = self.shape.thresholds;
        let sums = (0..count).flat_map(|layer| self.exceeding[layer..].iter().step_by(count));
        sums.map(|sum| (*sum as f64 / weight as f64) as f32).collect()
    }

    pub(super) fn write(&self, file: &mut impl Write) -> io::Result<()> {
        let header = [VERSION, self.shape.settings];
        let failures = self.failures.iter().map(|(index, cause)| format!("{index} {}\n", cause.replace('\n', " ")));
        let parts: [&[u8]; 7] = [
            MAGIC,
            cast_slice(&header),
            cast_slice(&self.sources),
            cast_slice(&self.weighted_heights),
            cast_slice(&self.maxima),
            cast_slice(&self.exceeding),
            &failures.collect::<String>().into_bytes(),
        ];
        parts.iter().try_for_each(|part| file.write_all(part))
    }

    pub(super) fn read(mut file: impl Read, shape: Shape) -> Result<Self> {
        let mut fill = |part: &mut [u8]| file.read_exact(part).map_err(|error| bad_data(format_args!("the file is damaged: {error}")));
        let mut header = [0u64; 3];
        fill(cast_slice_mut(&mut header))?;
        let [magic, version, settings] = header;
        require_data!(magic.to_le_bytes() == *MAGIC, "this is not an ensemble's progress");
        require_data!(version == VERSION, "the file has version {version}, but this Keel reads version {VERSION}");
        require_data!(settings == shape.settings, "it belongs to a run with another grid, list, gauges or settings");
        let mut tally = Self::new(shape)?;
        fill(cast_slice_mut(&mut tally.sources))?;
        fill(cast_slice_mut(&mut tally.weighted_heights))?;
        fill(cast_slice_mut(&mut tally.maxima))?;
        fill(cast_slice_mut(&mut tally.exceeding))?;
        let rest = text::read_up_to(file, 1 << 30).map_err(bad_data)?;
        for line in String::from_utf8_lossy(&rest).lines() {
            let failure = line.split_once(' ').and_then(|(index, cause)| Some((index.parse().ok()?, cause)));
            let (index, cause) = failure.filter(|(index, _)| *index < shape.scenarios).ok_or(bad_data("the file is damaged"))?;
            tally.failures.insert(index, cause.into());
        }
        Ok(tally)
    }
}
