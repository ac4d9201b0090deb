//! Passes that do not depend on each other run side by side, by programmatic dependent launch.
//!
//! A group's first kernel waits for everything before it, and the others start as soon as that wait
//! is over; dependent_launch.cuh is the other side of this file. The stream stays one chain.

use keel_core::Result;
use keel_core::internal::Work;
use keel_core::internal::scope::{Bytes, Overlap};
use smallvec::SmallVec;

use super::node::Node;
use super::pass::Pass;

/// These bound the time that planning takes for each pass.
const MOST_PASSES_IN_GROUP: usize = 8;
const MOST_GROUPS_BACK: usize = 4;

/// A pass, and the number of its group.
pub(super) struct Placed<'a> {
    pub pass: &'a Pass,
    pub group: usize,
}

/// The passes' work. `add_work` appends that of the first of some passes to a list, or one launch
/// for several which overlaps no other, and says how many it took.
pub(super) fn arrange(
    nodes: &[Node],
    order: &[Placed],
    mut add_work: impl FnMut(&[Placed], &mut Vec<Work>) -> Result<usize>,
) -> Result<Vec<Work>> {
    let mut chain: Vec<Work> = Vec::with_capacity(order.len() + 4);
    let mut overlaps = SmallVec::<[Overlap; 64]>::new();
    // Fills and copies have a kernel that can overlap only when they are fused.
    let allows = |node: &Node| node.call.may_overlap || node.call.note::<Bytes>().is_some();
    let mut place = 0;
    while let Some(Placed { pass, group }) = order.get(place) {
        let (first, joins_group) = (chain.len(), place > 0 && order[place - 1].group == *group);
        place += add_work(&order[place..], &mut chain)?;
        overlaps.resize(chain.len(), Overlap::default());
        // Another library's kernel may let its successor start before it has waited itself.
        if joins_group
            && let Some([previous, work]) = chain.get(first - 1..=first)
            && previous.can_overlap()
            && work.can_overlap()
            && pass.nodes(nodes).all(allows)
        {
            overlaps[first - 1].with_successor = true;
            overlaps[first].with_predecessor = true;
        }
    }
    chain.iter_mut().zip(overlaps).for_each(|(work, overlap)| work.set_overlap(overlap));
    Ok(chain)
}

/// Puts each pass in the earliest group after all those that it depends on, and lists them by group.
pub(super) fn in_groups<'a>(nodes: &[Node], passes: &'a [Pass]) -> Vec<Placed<'a>> {
    let mut order: Vec<Placed> = Vec::with_capacity(passes.len());
    for pass in passes {
        let reach = if pass.is_awaited { 0 } else { MOST_GROUPS_BACK };
        let (mut end, mut chosen) = (order.len(), None);
        for group in order.chunk_by(|a, b| a.group == b.group).rev().take(reach) {
            if !group.iter().all(|it| it.pass.commutes(pass, nodes)) {
                break;
            } else if group.len() < MOST_PASSES_IN_GROUP {
                chosen = Some((end, group[0].group));
            }
            end -= group.len();
        }
        let new_group = || (order.len(), order.last().map_or(0, |last| last.group + 1));
        let (place, group) = chosen.unwrap_or_else(new_group);
        order.insert(place, Placed { pass, group });
    }
    order
}
