//! Task groups, the bandwidth bench and ATMI's calls, from C and C++.

use std::process::Command;

use ffi_tests::{Program, prefix, program_tests, succeed};
use keel_core::testing::repository;

program_tests!(tasks_and_the_bench_work_from_cpp, atmi_works_from_c_and_cpp);

fn passes(source: &str, standard: &str, package: &str, devices: &[&str]) {
    let program = Program::build(format!("ffi-tests/programs/{source}"), standard, package);
    devices.iter().for_each(|device| assert_eq!(succeed(&mut program.on(device)), "ok\n"));
}

fn tasks_and_the_bench_work_from_cpp(devices: &[&str]) {
    passes("transfers.cpp", "c++11", "keel", devices);
}

fn atmi_works_from_c_and_cpp(devices: &[&str]) {
    ["c99", "c++11", "c++20"]
        .into_iter()
        .for_each(|standard| passes("atmi.c", standard, "keel-atmi", devices));
}

#[test]
fn atmis_own_link_line_works() {
    let (folder, prefix) = (tempfile::tempdir().unwrap(), prefix());
    let program = folder.path().join("atmi");
    let mut compiler = Command::new("cc");
    compiler.arg(repository().join("ffi-tests/programs/atmi.c")).arg("-o").arg(&program);
    compiler
        .arg("-I")
        .arg(prefix.join("include"))
        .arg("-I")
        .arg(prefix.join("include/compat/atmi"));
    succeed(compiler.arg("-L").arg(prefix.join("lib")).arg("-latmi_runtime"));
    assert_eq!(
        succeed(
            Command::new(program)
                .env("LD_LIBRARY_PATH", prefix.join("lib"))
                .env("KEEL_DEVICE", "cpu")
        ),
        "ok\n"
    );
}
