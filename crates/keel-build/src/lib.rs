//! Compiles `kernels/<folder>/*.cu` to fatbins for a crate to embed with `keel_core::module!`.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `NVCC` | The compiler. Default: on `PATH`, in `CUDA_HOME`, in `/usr/local/cuda`, or the one that `cargo xtask` fetched |
//! | `KEEL_CUDA_ARCHS` | Compute capabilities such as `80,90`, or `none` to build without kernels |

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Turing to Blackwell. Machine code also runs on later minor versions of its major version.
const DEFAULT_ARCHS: [u32; 6] = [75, 80, 86, 90, 100, 120];

/// Where `cargo xtask` installs NVIDIA's compiler wheels, relative to the repository.
pub const FETCHED_CUDA: &str = "target/tools/cuda";

/// Writes `$OUT_DIR/<name>.fatbin` for each `<name>.cu`; an empty one if there is no compiler.
///
/// A name that ends in `_sm90a` is compiled for Hopper alone, with its own instructions.
///
/// Also sets `KEEL_CUDA_MAJOR` for the crate to nvcc's major version, or 0.
///
/// # Panics
/// If a kernel does not compile, which is how a build script reports failure.
pub fn compile_kernels(folder: &str) {
    let sources = repository().join("kernels").join(folder);
    println!("cargo::rerun-if-changed={}", sources.display());
    for variable in ["NVCC", "CUDA_HOME", "KEEL_CUDA_ARCHS"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    let compiler = Compiler::choose();
    println!("cargo::rustc-env=KEEL_CUDA_MAJOR={}", compiler.as_ref().map_or(0, |c| c.major));

    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for entry in fs::read_dir(&sources).expect("the kernel folder is readable") {
        let source = entry.expect("the kernel folder is readable").path();
        if source.extension().is_some_and(|extension| extension == "cu") {
            let image = compiler.as_ref().map(|c| c.fatbin(&source)).unwrap_or_default();
            let name = source.file_name().expect("a folder entry has a name");
            fs::write(out_dir.join(name).with_extension("fatbin"), image)
                .expect("OUT_DIR is writable");
        }
    }
}

/// The CUDA compiler that a build would use.
pub fn find_nvcc() -> Option<PathBuf> {
    let toolkits = [
        env::var_os("CUDA_HOME").map(PathBuf::from),
        Some("/usr/local/cuda".into()),
        Some(repository().join(FETCHED_CUDA).join("nvidia/cu13")),
    ];
    env::var_os("NVCC").map(PathBuf::from).or_else(|| which::which("nvcc").ok()).or_else(|| {
        toolkits.into_iter().flatten().map(|root| root.join("bin/nvcc")).find(|nvcc| nvcc.exists())
    })
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate is in crates/")
}

struct Compiler {
    nvcc: PathBuf,
    major: u32,
    archs: Vec<u32>,
}

impl Compiler {
    fn choose() -> Option<Self> {
        let requested = env::var("KEEL_CUDA_ARCHS").unwrap_or_default();
        if requested == "none" {
            return None;
        }
        let Some(nvcc) = find_nvcc() else {
            println!(
                "cargo::warning=nvcc was not found, so this build runs on the CPU only; \
                 `cargo xtask build` fetches it, and KEEL_CUDA_ARCHS=none silences this"
            );
            return None;
        };
        let ask = |flag: &str| {
            let output = Command::new(&nvcc).arg(flag).output();
            let output = output.unwrap_or_else(|error| panic!("{}: {error}", nvcc.display()));
            String::from_utf8_lossy(&output.stdout).into_owned()
        };
        let major = ask("--version")
            .split_once("release ")
            .and_then(|(_, version)| version.split('.').next()?.parse().ok())
            .expect("nvcc --version names its release");
        let mut archs: Vec<u32> = if requested.is_empty() {
            let known = ask("--list-gpu-code");
            let is_known = |arch: &u32| known.lines().any(|line| line == format!("sm_{arch}"));
            DEFAULT_ARCHS.into_iter().filter(is_known).collect()
        } else {
            let parse = |arch: &str| arch.trim().parse().ok();
            let archs: Option<_> = requested.split(',').map(parse).collect();
            archs.unwrap_or_else(|| panic!("KEEL_CUDA_ARCHS={requested} is not a list like 80,90"))
        };
        archs.sort_unstable();
        Some(Self { nvcc, major, archs })
    }

    fn fatbin(&self, source: &Path) -> Vec<u8> {
        // cc takes the CUDA compiler from this variable alone.
        // SAFETY: build scripts call this from their only thread.
        unsafe { env::set_var("NVCC", &self.nvcc) };
        let mut build = cc::Build::new();
        build.cuda(true).cudart("none").debug(false).opt_level(3).warnings_into_errors(true);
        // No implicit fused multiply-adds: kernels spell them out, to match the CPU's bits.
        build.flags(
            ["-fatbin", "-std=c++17", "--fmad=false", "--threads=0", "--compress-mode=size"]
                .into_iter()
                .filter(|flag| self.major >= 13 || !flag.starts_with("--compress")),
        );
        if !source.to_string_lossy().ends_with("_sm90a.cu") {
            build.flags(
                self.archs
                    .iter()
                    .map(|arch| format!("-gencode=arch=compute_{arch},code=sm_{arch}")),
            );
            let newest = self.archs.last().expect("nvcc knows a supported GPU");
            build.flag(format!("-gencode=arch=compute_{newest},code=compute_{newest}"));
        } else if self.archs.contains(&90) {
            build.flag("-gencode=arch=compute_90a,code=sm_90a");
        } else {
            return Vec::new();
        }
        fs::read(&build.file(source).compile_intermediates()[0]).expect("nvcc wrote the fatbin")
    }
}
