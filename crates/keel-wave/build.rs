//! Compiles the solver's kernels.

fn main() {
    keel_build::compile_kernels("wave");
}
