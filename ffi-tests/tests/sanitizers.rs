//! That the sanitizers find mistakes.

use ffi_tests::Program;

#[test]
fn the_sanitizers_find_each_kind_of_mistake() {
    let program = Program::build("ffi-tests/programs/mistakes.c", "c99", "keel");
    for (mistake, report) in [
        ("none", ""),
        ("overrun", "heap-buffer-overflow"),
        ("stale", "heap-use-after-free"),
        ("overflow", "signed integer overflow"),
        ("leak", "detected memory leaks"),
    ] {
        let output = program.on("unpooled").arg(mistake).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() == report.is_empty() && stderr.contains(report),
            "{mistake}: {stderr}"
        );
    }
}
