//! Stepping several simulations of one sea together, so that small grids fill a GPU.

use keel_core::internal::cpu::Threads;
use keel_core::{Device, Result, Stream};

use super::args::MAX_BATCH;
use super::backend::Shared;
use super::model::Basin;
use super::problem::Problem;
use super::scenario;
use super::solver::Solver;
use super::state;
use super::stepper::Stepper;
use crate::family::{Family, Plan, Started};
use crate::identity::Identity;
use crate::scenario::Setup;
use crate::{Description, Source};

/// The nodes to have under way for each of a GPU's multiprocessors: about 24 tiles. Fewer would fill it
/// too, but cost the host more launches.
const NODES_PER_MULTIPROCESSOR: usize = 120_000;
/// More streams than this only contend for a GPU's driver.
const MAX_GPU_STREAMS: usize = 16;

pub(crate) struct Member(Problem);

/// A stream on which batches of one sea run, one after another.
pub(crate) struct Queue {
    stream: Stream,
    shared: Shared,
}

/// One sea, for any number of sources.
pub(crate) struct LinearFamily<'a>(Origin<'a>);

enum Origin<'a> {
    Basin(&'a Basin),
    Scenario(&'a Setup, Box<Problem>),
}

impl<'a> LinearFamily<'a> {
    pub(crate) fn of_basin(basin: &'a Basin) -> Self {
        Self(Origin::Basin(basin))
    }

    pub(crate) fn of_scenario(setup: &'a Setup) -> Result<Self> {
        let mut still = scenario::still(setup)?;
        still.description.warnings = setup.lasting_warnings();
        Ok(Self(Origin::Scenario(setup, Box::new(still))))
    }

    fn still(&self) -> &Problem {
        match &self.0 {
            Origin::Basin(basin) => &basin.0.problem,
            Origin::Scenario(_, still) => still,
        }
    }
}

impl Family for LinearFamily<'_> {
    type Member = Member;
    type Queue = Queue;

    fn description(&self) -> &Description {
        &self.still().description
    }

    fn threads(&self) -> &Threads {
        &self.still().threads
    }

    fn depth(&self, i: usize, j: usize) -> f32 {
        let sea = &self.still().sea;
        sea.depth(i + sea.own.i, j + sea.own.j)
    }

    fn identify(&self, identity: &mut Identity) {
        let Problem { description, sea, .. } = self.still();
        if let Origin::Scenario(setup, _) = self.0 {
            return identity.bytes(&setup.identity().to_le_bytes());
        }
        identity.description(description);
        for row in sea.depths.chunks(sea.stored.nx) {
            identity.bytes(bytemuck::cast_slice(&row[sea.own.columns()]));
        }
    }

    fn plan(&self, device: &Device, members: usize) -> Result<Plan> {
        let (nodes, threads) = (self.still().sea.stored.len(), self.threads().count());
        let (queues, at_once) = match device.gpu_info() {
            Some(gpu) => (
                threads.clamp(2, MAX_GPU_STREAMS),
                gpu.multiprocessors as usize * NODES_PER_MULTIPROCESSOR / nodes,
            ),
            None => (threads, threads),
        };
        let wish = Plan { queues, batch: (at_once / queues).clamp(1, MAX_BATCH) };
        wish.fitted(device, members, state::bytes(self.still()))
    }

    fn member(&self, source: &Source, threads: &Threads) -> Result<Member> {
        Ok(Member(match &self.0 {
            Origin::Basin(basin) => basin.displaced(source, threads)?.problem,
            Origin::Scenario(setup, still) => {
                scenario::stirred(still, &threads.install(|| setup.with_source(source))?, threads)?
            }
        }))
    }

    fn queue(&self, device: &Device) -> Result<Queue> {
        Ok(Queue { stream: Stream::new(device)?, shared: Shared::default() })
    }

    fn start(
        &self,
        queue: &mut Queue,
        members: Vec<Member>,
        seconds: f64,
        once_allocated: impl FnOnce(),
    ) -> Result<Vec<Started>> {
        assert!(members.len() <= MAX_BATCH);
        let steps = self.description().steps_until(seconds);
        let mut solvers = Vec::new();
        for Member(problem) in members {
            let mut solver = Solver::on(queue.stream.clone(), problem, &mut queue.shared)?;
            solver.stepper.ask(steps - solver.steps())?;
            solvers.push(solver);
        }
        once_allocated();
        let mut steppers: Vec<_> = solvers.iter_mut().map(|solver| &mut solver.stepper).collect();
        Stepper::queue_together(&mut steppers)?;
        Ok(solvers.into_iter().map(|solver| Ok(Box::new(solver) as _)).collect())
    }
}
