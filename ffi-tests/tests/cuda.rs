//! Keel beside the caller's own CUDA code, and on machines whose CUDA is old or incomplete.

use std::path::{Path, PathBuf};
use std::process::Command;

use ffi_tests::{Program, prefix, succeed, user_command};
use keel_core::testing::repository;

fn build_mixed_program(folder: &Path, arch: &str) -> PathBuf {
    let nvcc = keel_build::find_nvcc().expect("this test needs nvcc");
    let (program, prefix) = (folder.join("mixed"), prefix());
    let mut compiler = Command::new(&nvcc);
    compiler.args([
        "-std=c++17",
        "-arch",
        arch,
        "-Werror=all-warnings",
        "-Xcompiler=-Wall,-Wextra",
    ]);
    compiler.arg(repository().join("ffi-tests/programs/mixed.cu")).arg("-o").arg(&program);
    compiler.arg("-I").arg(prefix.join("include")).arg("-L").arg(prefix.join("lib")).arg("-lkeel");
    // NVIDIA's wheels keep the runtime where nvcc does not look.
    compiler.arg("-L").arg(nvcc.with_file_name("../lib"));
    succeed(compiler.arg(format!("-Xlinker=-rpath={}/lib", prefix.display())));
    program
}

#[test]
#[ignore = "needs a build with kernels"]
fn with_kernels_the_headers_suit_nvcc() {
    let folder = tempfile::tempdir().unwrap();
    assert!(build_mixed_program(folder.path(), "sm_75").exists());
}

#[test]
#[ignore = "needs a GPU"]
fn the_callers_kernels_mix_with_keel_on_the_gpu() {
    let folder = tempfile::tempdir().unwrap();
    let program = build_mixed_program(folder.path(), "native");
    for order in ["runtime-first", "keel-first"] {
        assert_eq!(succeed(user_command(&program).arg(order).env("KEEL_DEVICE", "cuda")), "ok\n");
    }
}

/// A program that multiplies, and a mock driver that it finds before any real one.
struct Machine(Program);

impl Machine {
    fn with_driver(version: u32, capability: u32, init_status: u32) -> Self {
        let program = Program::build("ffi-tests/programs/first-product.c", "c99", "keel");
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]);
        compiler.args(
            [("VERSION", version), ("CAPABILITY", capability), ("INIT_STATUS", init_status)]
                .map(|(name, value)| format!("-D{name}={value}")),
        );
        compiler.arg(repository().join("ffi-tests/programs/mock-driver.c"));
        // This name is tried before libcuda.so.1.
        succeed(compiler.arg("-o").arg(program.folder().join("libcuda.so")));
        Self(program)
    }

    /// What the program prints on stdout and on stderr.
    fn says(&self, device: &str, cublas: &Path) -> [String; 2] {
        let mut command = self.0.on("cuda");
        command.env("KEEL_DEVICE", device).env("KEEL_CUBLAS", cublas);
        let output = command.env("LD_LIBRARY_PATH", self.0.folder()).output().unwrap();
        let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(output.status.success(), "{texts:?}");
        texts
    }

    fn refuses(&self, cublas: &Path, words: &[&str]) {
        let [said, _] = self.says("cuda", cublas);
        assert!(
            said.starts_with("device unavailable") && words.iter().all(|it| said.contains(it)),
            "{said}"
        );
    }
}

fn no_cublas() -> &'static Path {
    "/absent/libcublas.so.13".as_ref()
}

#[test]
#[ignore = "needs a build with kernels"]
fn with_kernels_an_old_driver_is_named_with_its_cure() {
    let machine = Machine::with_driver(11040, 80, 0);
    machine.refuses(no_cublas(), &["runs CUDA 11.4", "install NVIDIA driver 5"]);
    let [result, warning] = machine.says("auto", no_cublas());
    assert_eq!(result, "worked on -1\n");
    assert!(
        warning.lines().count() == 1 && warning.contains("install NVIDIA driver 5"),
        "{warning}"
    );
}

#[test]
#[ignore = "needs a build with kernels"]
fn with_kernels_a_card_before_turing_is_named() {
    Machine::with_driver(99000, 70, 0).refuses(no_cublas(), &["is 7.0", "Turing"]);
}

#[test]
#[ignore = "needs a build with kernels"]
fn with_kernels_a_missing_or_old_cublas_is_named_with_its_cure() {
    let machine = Machine::with_driver(99000, 80, 0);
    machine.refuses(no_cublas(), &["cuBLAS 12 or 13; install", "/absent/libcublas.so.13"]);
    // Any library lacks cuBLAS 12's functions, as cuBLAS 11 does.
    machine.refuses(
        &machine.0.folder().join("libcuda.so"),
        &["cuBLAS 12 or 13; install", "undefined symbol"],
    );
}

#[test]
fn a_driver_that_does_not_start_is_named_with_its_cure() {
    for (status, cure) in
        [(34, "stubs folder"), (803, "reboot or reinstall"), (100, "CUDA_VISIBLE_DEVICES")]
    {
        Machine::with_driver(99000, 90, status).refuses(no_cublas(), &[cure]);
    }
}
