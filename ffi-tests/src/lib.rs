//! Builds C and C++ programs against the installation in `KEEL_PREFIX`, and runs them.

use std::path::{Path, PathBuf};
use std::process::Command;

use keel_core::testing::repository;
use tempfile::TempDir;

/// A program that was compiled with warnings as errors.
pub struct Program {
    folder: TempDir,
}

/// Where Keel is installed.
pub fn prefix() -> PathBuf {
    std::env::var_os("KEEL_PREFIX").expect("`cargo xtask test` sets KEEL_PREFIX").into()
}

/// Runs a command and returns its standard output, or panics with all that it printed.
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}: {}\n{stdout}\n{stderr}", output.status);
    stdout.into_owned()
}

/// The compiler and linker flags of an installed pkg-config package, read from its file so that
/// the tests also run where pkg-config is missing.
pub fn package_flags(package: &str) -> Vec<String> {
    let folder = prefix().join("lib/pkgconfig");
    let text = std::fs::read_to_string(folder.join(format!("{package}.pc")))
        .expect("the package is installed");
    let field = |name: &str| -> Vec<&str> {
        let value = text.lines().find_map(|line| line.strip_prefix(name));
        value.unwrap_or_default().split_whitespace().collect()
    };
    let expand = |flag: &str| {
        let variables = text.lines().rev().filter_map(|line| line.split_once('='));
        let flag = variables.fold(flag.to_owned(), |flag, (name, value)| {
            flag.replace(&format!("${{{name}}}"), value)
        });
        flag.replace("${pcfiledir}", &folder.to_string_lossy())
    };
    let own = [field("Cflags:"), field("Libs:")].concat().into_iter().map(expand);
    own.chain(field("Requires:").into_iter().flat_map(package_flags)).collect()
}

impl Program {
    /// Compiles a file of the repository as `standard`, such as `c99`, with a package's flags.
    pub fn build(source: &str, standard: &str, package: &str) -> Self {
        Self::build_with(source, standard, package, &[])
    }

    /// The same with further flags.
    pub fn build_with(source: &str, standard: &str, package: &str, flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let compiler = if standard.contains("++") { "c++" } else { "cc" };
        succeed(
            Command::new(compiler)
                .arg(format!("-std={standard}"))
                .args(["-pedantic", "-Wall", "-Wextra", "-Werror", "-O1", "-pthread"])
                .arg(repository().join(source))
                .args(package_flags(package))
                .args(flags)
                .args(["-lm", "-o"])
                .arg(folder.path().join("program")),
        );
        Self { folder }
    }

    /// The folder that the program runs in.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A command that starts it on `cpu`, `hostile` or `cuda`.
    pub fn on(&self, device: &str) -> Command {
        let mut command = Command::new(self.folder().join("program"));
        // cargo's library path would hide a missing rpath.
        let outside_cargo = |path: &PathBuf| !path.join("libkeel.so").exists();
        let paths = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let paths = std::env::join_paths(std::env::split_paths(&paths).filter(outside_cargo));
        command
            .current_dir(self.folder())
            .env("LD_LIBRARY_PATH", paths.expect("they were joined before"));
        match device {
            "hostile" => command.env("KEEL_DEVICE", "cpu").env("KEEL_HOSTILE_SEED", "1"),
            _ => command.env("KEEL_DEVICE", device),
        };
        command
    }
}

/// Turns each `fn name(devices: &[&str])` into the tests `name::cpu`, which runs it plainly and in
/// the hostile mode, and `name::gpu`.
#[macro_export]
macro_rules! program_tests {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn cpu() {
                super::$name(&["cpu", "hostile"]);
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn gpu() {
                super::$name(&["cuda"]);
            }
        }
    )+};
}
