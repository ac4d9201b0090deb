//! Small element-wise passes that follow each other as one launch, where their shapes keep them
//! from fusing. A recurrent network has many, which copy column ranges.

use keel_core::internal::Work;
use keel_core::{Result, Stream};

use super::node::Node;
use super::overlap::Placed;
use super::pass::Pass;
use crate::element::Kind;
use crate::ops::map::Sequence;
use crate::ops::map::args::LONG_SEQUENCE;

/// Up to this size a pass is bound by its launch.
const MOST_BYTES: usize = 1 << 20;
/// In a sequence each call goes through memory, which a longer fusion is too good for.
const MOST_MEMBERS: usize = 4;

/// Moves each group's small passes next to those of the group before, or else of the one after.
pub(super) fn gather(nodes: &[Node], order: &mut [Placed]) {
    let mut follows_small = false;
    for group in order.chunk_by_mut(|a, b| a.group == b.group) {
        if !group.iter().any(|it| it.pass.is_awaited) {
            group.sort_by_key(|it| is_small(nodes, it.pass) != follows_small);
        }
        follows_small = is_small(nodes, group[group.len() - 1].pass);
    }
}

/// One launch for as many of the first passes as fit, and their number, unless that is under two.
pub(super) fn first(
    stream: &Stream,
    nodes: &[Node],
    order: &[Placed],
) -> Result<Option<(Work, usize)>> {
    let small = || order.iter().map(|it| it.pass).take_while(|pass| is_small(nodes, pass));
    if small().nth(1).is_none() {
        return Ok(None);
    }
    // A vector can be taken for a column, and a buffer's fill for its matrix.
    let mut heights = small().take(LONG_SEQUENCE).filter_map(|pass| Some(pass.form?.rows));
    let mut sequence = Sequence::new(heights.find(|rows| *rows > 1).unwrap_or(1));
    let step = |node: &Node| node.step_of(Kind::F32).expect("its pass has a form of that type");
    let count = small().take_while(|pass| sequence.extend(pass.nodes(nodes).map(step))).count();
    (count > 1).then(|| Ok((sequence.work(stream)?, count))).transpose()
}

fn is_small(nodes: &[Node], pass: &Pass) -> bool {
    pass.form.is_some_and(|form| form.kind == Kind::F32 && form.bytes() <= MOST_BYTES)
        && pass.members.len() <= MOST_MEMBERS
        && pass.nodes(nodes).all(Node::is_element_wise)
}
