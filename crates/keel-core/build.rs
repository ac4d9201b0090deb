//! Compiles the core's kernels.

fn main() {
    keel_build::compile_kernels("core");
}
