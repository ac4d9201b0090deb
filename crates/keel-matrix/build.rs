//! Compiles the matrix kernels.

fn main() {
    keel_build::compile_kernels("matrix");
}
