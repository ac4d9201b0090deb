//! Free ranges of addresses or file offsets.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Ranges that merge when they touch.
#[derive(Default)]
pub(crate) struct FreeRanges {
    ends: BTreeMap<usize, usize>,
    starts_by_len: BTreeSet<(usize, usize)>,
    /// Nothing merges across these, since two allocations may happen to touch.
    pub walls: BTreeSet<usize>,
}

impl FreeRanges {
    pub(crate) fn add(&mut self, mut range: Range<usize>) {
        if let Some(before) = self.ending_at(range.start).filter(|_| !self.is_wall(range.start)) {
            range.start = before.start;
            self.forget(&before);
        }
        if let Some(after) = self.starting_at(range.end).filter(|_| !self.is_wall(range.end)) {
            range.end = after.end;
            self.forget(&after);
        }
        self.remember(range);
    }

    /// Takes a part of one free range out.
    pub(crate) fn remove(&mut self, part: &Range<usize>) {
        let (&start, &end) = self.ends.range(..=part.start).next_back().expect("the part is free");
        self.forget(&(start..end));
        self.remember(start..part.start);
        self.remember(part.end..end);
    }

    /// The shortest range of at least `len`.
    pub(crate) fn best_fit(&self, len: usize) -> Option<Range<usize>> {
        self.fits(len).next()
    }

    /// The ranges of at least `len`, from the shortest on.
    pub(crate) fn fits(&self, len: usize) -> impl Iterator<Item = Range<usize>> {
        self.starts_by_len.range((len, 0)..).map(|(len, start)| *start..start + len)
    }

    pub(crate) fn starting_at(&self, start: usize) -> Option<Range<usize>> {
        self.ends.get(&start).map(|end| start..*end)
    }

    pub(crate) fn ending_at(&self, end: usize) -> Option<Range<usize>> {
        let (start, found) = self.ends.range(..end).next_back()?;
        (*found == end).then_some(*start..end)
    }

    pub(crate) fn is_wall(&self, at: usize) -> bool {
        self.walls.contains(&at)
    }

    pub(crate) fn all(&self) -> Vec<Range<usize>> {
        self.ends.iter().map(|(start, end)| *start..*end).collect()
    }

    fn remember(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.ends.insert(range.start, range.end);
            self.starts_by_len.insert((range.len(), range.start));
        }
    }

    fn forget(&mut self, range: &Range<usize>) {
        self.ends.remove(&range.start);
        self.starts_by_len.remove(&(range.len(), range.start));
    }
}
