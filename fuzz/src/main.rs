//! libFuzzer's entry point, for the parser that `run` names.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use keel_fuzz::Parser;

static PARSER: LazyLock<&Parser> =
    LazyLock::new(|| Parser::named(&env::var("KEEL_FUZZ_PARSER").unwrap_or_default()));

fn prepare() {
    // libFuzzer's hook would abort on a panic that a reader turns into an error.
    drop(std::panic::take_hook());
    let seeds = (PARSER.seeds)();
    let corpus = PathBuf::from(env::var_os("KEEL_FUZZ_CORPUS").expect("fuzz/run sets this"));
    fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: prepare(), |input: &[u8]| {
    _ = PARSER.feed(input);
});
