//! Compiles the kernels that drop and restore zero words.

fn main() {
    keel_build::compile_kernels("swap");
}
