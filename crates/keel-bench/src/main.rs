//! Measures Keel beside its peers in one run. docs/performance.md gives the methods.

mod bench;

use anyhow::Result;
use clap::Parser;

use crate::bench::{Bench, Options};

fn main() -> Result<()> {
    let bench = Bench::new(Options::parse());
    bench.finish()
}
