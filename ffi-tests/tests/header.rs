//! keel.h against the Rust source that it describes.

use std::path::{Path, PathBuf};

fn header_path() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../include/keel.h")
}

#[test]
fn the_header_is_current() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/keel-capi");
    let mut config = cbindgen::Config::from_file(source.join("cbindgen.toml")).unwrap();
    config.after_includes = Some(format!(
        "\n#define KEEL_VERSION_MAJOR {}\n#define KEEL_VERSION_MINOR {}\n#define KEEL_VERSION_PATCH {}",
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
        env!("CARGO_PKG_VERSION_PATCH"),
    ));
    let builder = cbindgen::Builder::new().with_config(config).with_src(source.join("src/lib.rs"));
    let mut generated = Vec::new();
    builder.generate().unwrap().write(&mut generated);
    if std::env::var_os("KEEL_UPDATE_HEADER").is_some() {
        std::fs::write(header_path(), &generated).unwrap();
    }
    let committed = std::fs::read(header_path()).unwrap();
    assert!(committed == generated, "include/keel.h is out of date: run `cargo xtask header`");
}

/// A size, alignment or offset on which clang and Rust differ fails to compile here.
#[cfg(feature = "staged")]
#[test]
fn clang_and_rust_agree_on_every_layout() {
    const ASSERTIONS: &str = include_str!(concat!(env!("OUT_DIR"), "/layouts.rs"));
    #[allow(clippy::wildcard_imports)]
    mod layouts {
        use keel::atmi::*;
        use keel::*;
        include!(concat!(env!("OUT_DIR"), "/layouts.rs"));
    }
    let headers = [header_path(), header_path().with_file_name("compat/atmi/atmi.h")];
    let header = headers.map(|path| std::fs::read_to_string(path).unwrap()).concat();
    let is_definition = |line: &&str| line.starts_with("typedef struct") && line.ends_with('{');
    assert_eq!(ASSERTIONS.matches("Size of").count(), header.lines().filter(is_definition).count());
}
