//! What an ensemble needs of MPI.

use keel_core::{Result, require};

/// The processes that share an ensemble. They make the same call, and see the same files.
pub trait Team {
    /// This process's number from 0, and how many there are.
    fn rank_and_size(&self) -> (usize, usize);
    /// Waits for all, and replaces each byte by the largest that any has there.
    fn take_largest(&self, bytes: &mut [u8]);
}

/// A team of one process.
#[derive(Clone, Copy, Debug, Default)]
pub struct Alone;

impl Team for Alone {
    fn rank_and_size(&self) -> (usize, usize) {
        (0, 1)
    }

    fn take_largest(&self, _: &mut [u8]) {}
}

impl dyn Team + '_ {
    /// Waits for all, and fails everywhere if anyone has failed, so that nobody is left waiting.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        let mut failed = [u8::from(outcome.is_err())];
        self.take_largest(&mut failed);
        let value = outcome?;
        require!(failed == [0], "stopped, as another rank has failed");
        Ok(value)
    }
}
