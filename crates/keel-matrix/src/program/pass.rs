//! One call, or several that are fused into one pass over memory.

use keel_core::internal::Operand;
use smallvec::{SmallVec, smallvec};

use super::footprint::Footprint;
use super::form::Form;
use super::node::{Node, Role};

/// The most calls of a fusion. Their arguments always fit a kernel's 4 KiB.
pub(super) const MOST_MEMBERS: usize = 32;
/// A thread keeps a pack of each of a fusion's buffers in its registers.
const MOST_REGIONS: usize = 20;

pub(super) struct Pass {
    /// Their places among the nodes, in the order in which they run.
    pub members: SmallVec<[usize; 6]>,
    /// For calls that can be fused, a form that they can all take.
    pub form: Option<Form>,
    /// The last member is a reduction, and the form is that of its inputs.
    pub ends_in_reduction: bool,
    /// The host waits for its result, and takes that as proof that all other calls have run.
    pub is_awaited: bool,
    footprint: Footprint,
}

impl Pass {
    pub(super) fn of(nodes: &[Node], index: usize) -> Self {
        let node = &nodes[index];
        Self {
            members: smallvec![index],
            form: node.form,
            ends_in_reduction: matches!(node.role, Role::Reduction(_)),
            is_awaited: node.call.is_awaited,
            footprint: node.footprint,
        }
    }

    pub(super) fn nodes<'a, 'b>(&self, all: &'a [Node<'b>]) -> impl Iterator<Item = &'a Node<'b>> {
        self.members.iter().map(|index| &all[*index])
    }

    /// Whether the order of the two does not matter.
    pub(super) fn commutes(&self, other: &Self, nodes: &[Node]) -> bool {
        let conflicts = |ours: &Node| other.nodes(nodes).any(|theirs| ours.conflicts_with(theirs));
        !self.footprint.may_conflict_with(other.footprint) || !self.nodes(nodes).any(conflicts)
    }

    /// Whether the two share a whole matrix, or `None` if they cannot be fused. For that each target
    /// must be exactly, or not at all, each other operand. Any order of the elements then gives the
    /// same bits.
    pub(super) fn shares_elements_with(&self, later: &Self, nodes: &[Node]) -> Option<bool> {
        if self.members.len() + later.members.len() > MOST_MEMBERS
            || self.footprint.regions_with(later.footprint) > MOST_REGIONS
        {
            return None;
        }
        let (bytes, mut shares_matrix) = (self.form?.bytes(), false);
        for node in self.nodes(nodes) {
            for other in later.nodes(nodes).filter(|it| it.footprint.may_share_with(node.footprint))
            {
                let (by_element, whole) = other.operands_by_use();
                if Operand::conflict(&node.operands, whole) {
                    return None;
                }
                for ours in node.operands.iter() {
                    for theirs in by_element {
                        let (a, b) = (&ours.extent, &theirs.extent);
                        if a.start == b.start && a.coincides_with(b) {
                            shares_matrix |= a.rows * a.width == bytes;
                        } else if (ours.is_written() || theirs.is_written()) && a.overlaps(b) {
                            return None;
                        }
                    }
                }
            }
        }
        Some(shares_matrix)
    }

    pub(super) fn common_form(&self, later: &Self, nodes: &[Node]) -> Option<Form> {
        let fits = |pass: &Self, form: Form| {
            pass.form == Some(form) || pass.nodes(nodes).all(|it| it.step_in(form).is_some())
        };
        let ours = self.form.filter(|form| !later.ends_in_reduction && fits(later, *form));
        ours.or_else(|| later.form.filter(|form| fits(self, *form)))
    }

    /// Takes over the members of a later pass, and leaves it none.
    pub(super) fn absorb(&mut self, later: &mut Self, form: Option<Form>) {
        // The later list is the longer as a rule, so it is the one that has room.
        later.members.insert_from_slice(0, &self.members);
        self.members = std::mem::take(&mut later.members);
        self.form = form;
        self.ends_in_reduction |= later.ends_in_reduction;
        self.is_awaited |= later.is_awaited;
        self.footprint |= later.footprint;
    }
}
