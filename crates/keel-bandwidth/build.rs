//! Compiles the bench's kernels.

fn main() {
    keel_build::compile_kernels("bandwidth");
}
