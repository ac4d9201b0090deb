//! Real C and C++ programs, linked with the installed library both ways.

use std::process::Command;

use ffi_tests::{Program, prefix, program_tests, succeed};
use keel_core::testing::repository;

program_tests!(the_core_works_from_c, the_core_works_from_cpp);
program_tests!(the_solver_works_from_c_and_cpp, the_example_finds_easywaves_heights);

fn passes_linked_both_ways(source: &str, standard: &str, devices: &[&str]) {
    for package in ["keel", "keel-static"] {
        let program = Program::build(&format!("ffi-tests/programs/{source}"), standard, package);
        for device in devices {
            assert_eq!(succeed(program.on(device).arg(repository().join("data"))), "ok\n");
        }
    }
}

fn the_core_works_from_c(devices: &[&str]) {
    passes_linked_both_ways("core.c", "c99", devices);
}

fn the_core_works_from_cpp(devices: &[&str]) {
    passes_linked_both_ways("core.cpp", "c++11", devices);
}

fn the_solver_works_from_c_and_cpp(devices: &[&str]) {
    passes_linked_both_ways("wave.c", "c99", devices);
    passes_linked_both_ways("wave.cpp", "c++11", devices);
}

fn the_example_finds_easywaves_heights(devices: &[&str]) {
    let (program, data) =
        (Program::build("examples/tsunami.c", "c99", "keel"), repository().join("data/wave"));
    let summary =
        std::fs::read_to_string(data.join("cases/maule_single/easywave/eWave.poi.summary"))
            .unwrap();
    let buoy = |table: &str| -> Vec<String> {
        let line = table.lines().find(|line| line.contains("32412")).unwrap();
        line.split_whitespace().map(String::from).collect()
    };
    for device in devices {
        let inputs = ["grids/chile.grd", "sources/maule2010_usgs.flt", "pois/chile_offshore.poi"];
        assert_eq!(
            buoy(&succeed(program.on(device).args(inputs.map(|path| data.join(path))))),
            buoy(&summary)
        );
    }
}

#[test]
fn the_headers_suit_old_and_new_standards() {
    for (header, standard) in [("keel.h", "c++98"), ("keel.hpp", "c++20")] {
        let mut compiler = Command::new("c++");
        compiler.arg(format!("-std={standard}")).args(["-pedantic", "-Wall", "-Wextra", "-Werror"]);
        succeed(
            compiler.args(["-fsyntax-only", "-xc++"]).arg(prefix().join("include").join(header)),
        );
    }
}

#[test]
fn the_library_has_a_soname_exports_only_its_own_and_needs_no_cuda() {
    let library = prefix().join("lib/libkeel.so");
    let dynamic = succeed(Command::new("readelf").arg("-d").arg(&library));
    assert!(dynamic.contains("[libkeel.so.0]") && !dynamic.contains("libcu"), "{dynamic}");
    let symbols = succeed(Command::new("nm").args(["-D", "--defined-only", "-j"]).arg(&library));
    assert!(
        symbols
            .lines()
            .all(|symbol| ["keel_", "atmi_", "ATMI_"].iter().any(|ours| symbol.starts_with(ours))),
        "{symbols}"
    );
}

#[test]
fn cmake_finds_the_package() {
    let build = tempfile::tempdir().unwrap();
    let cmake = || Command::new(std::env::var_os("CMAKE").unwrap_or("cmake".into()));
    let search = format!("-DCMAKE_PREFIX_PATH={}", prefix().display());
    succeed(
        cmake()
            .arg("-S")
            .arg(repository().join("ffi-tests/programs"))
            .arg("-B")
            .arg(build.path())
            .arg(search),
    );
    succeed(cmake().arg("--build").arg(build.path()));
    for program in ["core_shared", "core_static", "atmi"] {
        assert_eq!(
            succeed(Command::new(build.path().join(program)).env("KEEL_DEVICE", "cpu")),
            "ok\n"
        );
    }
}
