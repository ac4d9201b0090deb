//! Calls that are fused and launched together: in a scope, or recorded once and run many times.

mod args;
mod column_ranges;
mod cpu;
mod dead_stores;
mod footprint;
mod form;
mod fusion;
mod generated;
mod grouping;
mod interpreter;
mod node;
mod overlap;
mod padding;
mod pass;
mod plan;
mod products;
mod recorded;
mod scope;
mod sequences;

pub use generated::count_generated_kernels;
pub use recorded::Program;
pub use scope::{Scope, ScopeInternals};
