//! What makes way, and what is fetched ahead of its use.

use std::cmp::Reverse;
use std::collections::HashMap;

use keel_core::{Result, require};

use super::Residence;
use crate::Access;
use crate::order::{Fate, Order, Step};
use crate::tier::{Block, Copy, Rank, Tenant};

/// A use within this many steps is too near to make way for work that could wait.
const IMMINENT: usize = 3;
/// How many steps ahead fetches are looked for.
const HORIZON: usize = 128;
/// A fetch is due this many times its size before its use: its room may have to be written out
/// first, and both transfers must hide behind the work in between.
const LEAD: usize = 3;
/// Small transfers take longer than their size says.
const MIN_LEAD_BYTES: usize = 4 << 20;
/// Pinning is slow, so small host copies share slabs of these sizes.
const HOST_SLABS: (usize, usize) = (1 << 20, 64 << 20);

/// How much a request for room may disturb.
#[derive(Clone, Copy)]
pub(super) enum Need {
    /// Everything that is not held.
    Now,
    /// Only copies that rank `above` this, and unless it `may_move` data only those that can be spared.
    Ahead { above: Rank, may_move: bool },
}

/// A buffer that is away, and that an upcoming step reads.
struct Absence {
    slot: usize,
    position: usize,
    is_due: bool,
}

impl Residence {
    /// A block for a copy, if `need` allows what it takes.
    pub(super) fn room(
        &mut self,
        slot: usize,
        copy: Copy,
        bytes: usize,
        need: Need,
    ) -> Result<Option<Block>> {
        if !self.tier(copy).could_hold(bytes, copy) {
            return Ok(None);
        }
        if copy == Copy::Plain && self.registered_bytes > self.on_device.slabs.limit() {
            self.retire_twin()?;
        }
        if let Some(block) = self.free_room(slot, copy, bytes)? {
            return Ok(Some(block));
        }
        self.refresh_ranks(copy);
        let tier = if copy == Copy::Host { &self.on_host } else { &self.on_device };
        let is_urgent = matches!(need, Need::Now);
        if let Some(victims) = tier.victims(bytes, copy, is_urgent, |it| self.may_go(it, need)) {
            if copy == Copy::Plain && victims.iter().any(|victim| victim.copy == Copy::Packed) {
                self.pack_another_next_time();
            }
            victims.iter().try_for_each(|victim| self.evict(victim.slot, victim.copy))?;
            return Ok(self.tier(copy).take(bytes, slot, copy));
        }
        if is_urgent { self.regroup(slot, copy, bytes) } else { Ok(None) }
    }

    /// The need of work that saves time, but is not worth displacing what is about to be used.
    pub(super) fn unhurried_need(&self, may_move: bool) -> Need {
        Need::Ahead { above: Rank::Expected(self.order.cursor().unwrap_or(0) + IMMINENT), may_move }
    }

    /// Runs work that no caller is waiting for. What makes it fail is reported when one is.
    pub(super) fn work_ahead(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) {
        if !self.packer.stream.is_recording() {
            _ = work(self);
        }
    }

    /// Runs `work` with a buffer's copies last in line to make way.
    pub(super) fn while_wanted<T>(&mut self, slot: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        self.wanted = Some(slot);
        self.rerank(slot);
        let outcome = work(self);
        self.wanted = None;
        self.rerank(slot);
        outcome
    }

    /// Fetches what the next steps read: when that is due, or sooner if there is room to spare.
    ///
    /// After a release the caller may be about to discard, so data is moved out of the way only
    /// `after_acquiring`. The file is read only when the device has just been given work.
    pub(super) fn prefetch(&mut self, after_acquiring: bool) -> Result<()> {
        let absences = self.upcoming_absences();
        let due = absences.iter().rposition(|absence| absence.is_due).map_or(0, |last| last + 1);
        for (index, Absence { slot, position, .. }) in absences.into_iter().enumerate() {
            let above = if index < due { Rank::Expected(position) } else { Rank::Twin(usize::MAX) };
            let need = Need::Ahead { above, may_move: after_acquiring };
            let is_on_disk = self.entries[slot].copy(Copy::Host).is_none();
            if (is_on_disk && after_acquiring) || !self.fetch(slot, need)? {
                break;
            }
        }
        Ok(())
    }

    /// Fetches a buffer because the caller says that it will be read soon.
    pub(crate) fn prefetch_on_request(&mut self, slot: usize) -> Result<()> {
        crate::compute_stream(&self.device)?;
        self.entries[slot].last_use = self.order.now();
        let need = self.unhurried_need(true);
        if self.entries[slot].is_away() {
            self.while_wanted(slot, |this| this.fetch(slot, need))?;
        }
        self.uploads.send_off()
    }

    /// Takes the caller's word for the order of an iteration.
    pub(crate) fn hint(&mut self, uses: &[(usize, Access)]) -> Result<()> {
        let (count, most) = (uses.len(), Order::capacity(self.entries.len()) - 1);
        require!(count <= most, "a hint of {count} uses is longer than the limit of {most}");
        let new_step =
            |&(slot, access): &(usize, Access)| Step { slot, access, fate: Fate::Stayed };
        let mut steps: Vec<_> = uses.iter().map(new_step).collect();
        let budget = self.on_device.slabs.limit();
        // Contents are taken to leave if a budget's worth is used between two of their reads.
        let mut last_seen: HashMap<usize, (usize, Option<usize>)> = HashMap::new();
        let mut used = 0;
        for (index, &(slot, access)) in uses.iter().enumerate().cycle().take(2 * count) {
            let size = self.entries[slot].size();
            let (used_then, write) = last_seen.get(&slot).copied().unwrap_or((used, None));
            let is_far = used - used_then + size > budget && self.registered_bytes > budget;
            if let Some(write) = write.filter(|_| is_far && access != Access::Overwrite) {
                steps[write].fate = Fate::Left;
            }
            used += size;
            last_seen
                .insert(slot, (used, if access == Access::Read { write } else { Some(index) }));
        }
        self.order.assume(steps);
        (0..self.entries.len()).for_each(|slot| self.rerank(slot));
        self.work_ahead(|this| this.prefetch(false));
        Ok(())
    }

    pub(super) fn rerank(&mut self, slot: usize) {
        for copy in [Copy::Plain, Copy::Packed, Copy::Host] {
            if let Some(block) = self.entries[slot].copy(copy) {
                let rank = self.rank(slot, copy);
                let tier = if copy == Copy::Host { &mut self.on_host } else { &mut self.on_device };
                tier.set_rank(block, rank);
            }
        }
    }

    /// Keeps room for the largest working set of this iteration and the last.
    pub(super) fn note_working_set(&mut self) {
        let (peak, since) = &mut self.recent_peak;
        if self.order.cursor().is_some_and(|cursor| cursor >= *since) {
            (self.on_device.plain_reserve, *since) = (std::mem::take(peak), self.order.now());
        }
        *peak = self.held_bytes.max(*peak);
        self.on_device.plain_reserve = self.on_device.plain_reserve.max(*peak);
    }

    /// Whether pinned memory could not hold every buffer.
    pub(super) fn host_is_tight(&self) -> bool {
        self.on_host.slabs.limit() < self.registered_bytes + self.registered_bytes / 16
    }

    fn rank(&self, slot: usize, copy: Copy) -> Option<Rank> {
        let entry = &self.entries[slot];
        if copy == Copy::Plain && entry.holds > 0 {
            return None;
        } else if self.wanted == Some(slot) {
            return Some(Rank::Wanted);
        }
        let is_twin = copy == Copy::Plain && entry.copy(Copy::Packed).is_some();
        let Some((position, step)) = self.order.next_use(slot) else {
            return Some(Rank::Unexpected(Reverse(entry.last_use)));
        };
        let is_imminent = self.order.cursor().is_some_and(|cursor| position < cursor + IMMINENT);
        Some(match step.access {
            _ if is_imminent => Rank::Expected(position),
            Access::Overwrite if entry.can_spare(copy) => Rank::Spare,
            _ if is_twin => Rank::Twin(position),
            _ => Rank::Expected(position),
        })
    }

    /// Ranks go stale when a prediction fails, and only those at either end matter.
    fn refresh_ranks(&mut self, copy: Copy) {
        for from_last in [true, false] {
            loop {
                let mut all =
                    self.tier(copy).candidates().filter(|it| it.rank != Some(Rank::Wanted));
                let end = if from_last { all.next_back() } else { all.next() };
                drop(all);
                match end.filter(|tenant| tenant.rank != self.rank(tenant.slot, tenant.copy)) {
                    Some(stale) => self.rerank(stale.slot),
                    None => break,
                }
            }
        }
    }

    /// A twin is going to make way in any case. Using its room first leaves the free room to
    /// packed copies.
    fn retire_twin(&mut self) -> Result<()> {
        let first = self.on_device.candidates().next().map(|tenant| (tenant.slot, tenant.copy));
        match first.filter(|(slot, copy)| matches!(self.rank(*slot, *copy), Some(Rank::Twin(_)))) {
            Some((slot, copy)) => self.evict(slot, copy),
            None => Ok(()),
        }
    }

    /// A packed copy that has to leave for a plain one could have stayed if more were packed.
    fn pack_another_next_time(&mut self) {
        let could_pack = |tenant: &Tenant| {
            let entry = &self.entries[tenant.slot];
            let is_alone = tenant.copy == Copy::Plain && !entry.can_spare(Copy::Plain);
            is_alone && self.packing_pays(tenant.slot) != Some(false)
        };
        let latest_needed = self.on_device.candidates().take(HORIZON).find(could_pack);
        if let Some(write) = latest_needed.and_then(|tenant| self.entries[tenant.slot].last_write) {
            self.order.worsen_fate(write, Fate::Packed);
        }
    }

    fn may_go(&self, tenant: &Tenant, need: Need) -> bool {
        let can_spare = self.entries[tenant.slot].can_spare(tenant.copy);
        match need {
            Need::Now => can_spare || tenant.copy != Copy::Host || self.spill.is_some(),
            Need::Ahead { above, may_move } => tenant.rank > Some(above) && (can_spare || may_move),
        }
    }

    fn free_room(&mut self, slot: usize, copy: Copy, bytes: usize) -> Result<Option<Block>> {
        if let Some(block) = self.tier(copy).take(bytes, slot, copy) {
            return Ok(Some(block));
        }
        let (device, host) = (&self.on_device.slabs, &self.on_host.slabs);
        let wish = match copy {
            // One large slab leaves no slivers that the cap would count.
            Copy::Host if self.host_is_tight() => self.registered_bytes,
            Copy::Host => host.bytes().clamp(HOST_SLABS.0, HOST_SLABS.1).min(self.registered_bytes),
            _ => self.registered_bytes.saturating_sub(device.bytes()),
        };
        // Slabs that changed sizes have left unused must not pile up.
        if copy == Copy::Host && host.bytes() / 2 > self.on_host.peak_in_use.max(wish) {
            self.shrink(copy)?;
        }
        let tier = self.tier(copy);
        Ok(tier.grow(bytes, copy, wish)?.then(|| tier.take(bytes, slot, copy)).flatten())
    }

    fn shrink(&mut self, copy: Copy) -> Result<()> {
        self.downloads.send_off().and(self.uploads.send_off())?;
        // SAFETY: all work on the tier has just been queued.
        unsafe { self.tier(copy).shrink() }
    }

    /// When no neighbours can make enough room, gives memory back and takes it anew.
    fn regroup(&mut self, slot: usize, copy: Copy, bytes: usize) -> Result<Option<Block>> {
        // Emptying all pages at once leaves them in one piece, so that this stays rare.
        let at_once = self.tier(copy).slabs.page().is_some();
        loop {
            let tier = if copy == Copy::Host { &self.on_host } else { &self.on_device };
            let victim = tier.candidates().find(|tenant| self.may_go(tenant, Need::Now));
            if victim.is_none() || !at_once {
                self.shrink(copy)?;
                if let Some(block) = self.free_room(slot, copy, bytes)? {
                    return Ok(Some(block));
                }
            }
            let Some(victim) = victim else { return Ok(None) };
            self.evict(victim.slot, victim.copy)?;
        }
    }

    /// In the order of their use, and only as far as everything up to them fits the budget at once.
    fn upcoming_absences(&mut self) -> Vec<Absence> {
        let (budget, mut absences) = (self.on_device.slabs.limit(), Vec::new());
        let min_lead = MIN_LEAD_BYTES.min(budget / 32);
        let mut bytes_before = 0;
        self.walks += 1;
        for (position, step) in (0..HORIZON).map_while(|ahead| self.order.upcoming(ahead)) {
            let entry = &mut self.entries[step.slot];
            if entry.holds > 0 || std::mem::replace(&mut entry.last_walk, self.walks) == self.walks
            {
                continue;
            }
            let (size, reads) = (entry.size(), step.access != Access::Overwrite);
            let is_due = bytes_before <= min_lead.max(LEAD * size - 1);
            bytes_before += size;
            if self.held_bytes + bytes_before > budget {
                break;
            } else if reads && entry.is_away() {
                absences.push(Absence { slot: step.slot, position, is_due });
            }
        }
        absences
    }
}
