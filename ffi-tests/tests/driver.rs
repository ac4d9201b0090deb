//! Keel on the mock driver: several GPUs, the exclusive mode, old drivers, resets and captures.

use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, Weak};

use ffi_tests::{Program, succeed};
use keel_core::internal::testing::repository;
use tempfile::TempDir;

type Settings<'a> = &'a [(&'a str, &'a str)];

/// The mock driver, and the program of cases that is linked with it.
struct Machine {
    folder: TempDir,
    cases: Mutex<Program>,
}

impl Machine {
    /// Tests that run at the same time share one build.
    fn get() -> Arc<Self> {
        static BUILT: Mutex<Weak<Machine>> = Mutex::new(Weak::new());
        let mut built = BUILT.lock().unwrap();
        built.upgrade().unwrap_or_else(|| {
            let folder = tempfile::tempdir().unwrap();
            // This name is tried before libcuda.so.1.
            compile_library("driver.c", &folder.path().join("libcuda.so"), &[]);
            let cases = Mutex::new(link_with_mock("driver.c", "c99", "keel", folder.path()));
            let machine = Arc::new(Self { folder, cases });
            *built = Arc::downgrade(&machine);
            machine
        })
    }

    fn command(&self, program: &Program, argument: &str, settings: Settings<'_>) -> Command {
        let mut command = program.on("cuda");
        command.arg(argument).env("LD_LIBRARY_PATH", self.folder.path()).env_remove("KEEL_POOL");
        command.env("KEEL_CUBLAS", "/absent/libcublas.so.13").envs(settings.iter().copied());
        command
    }

    fn case(&self, name: &str, settings: Settings<'_>) -> Command {
        let cases = self.cases.lock().unwrap();
        self.command(&cases, name, settings)
    }

    fn run(&self, name: &str, settings: Settings<'_>) -> String {
        succeed(&mut self.case(name, settings))
    }

    fn refuses(&self, settings: Settings<'_>, words: &[&str]) {
        let said = self.run("product", settings);
        let has_words = words.iter().all(|it| said.contains(it));
        assert!(said.starts_with("device unavailable") && has_words, "{said}");
    }
}

fn compile_library(source: &str, library: &Path, flags: &[&str]) {
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-pthread", "-Wall", "-Wextra", "-Werror"]).args(flags);
    compiler.arg(repository().join("ffi-tests/programs/mock-cuda").join(source));
    succeed(compiler.arg("-o").arg(library));
}

fn link_with_mock(source: &str, standard: &str, package: &str, folder: &Path) -> Program {
    let programs = repository().join("ffi-tests/programs");
    let host_types = format!("-I{}", programs.join("kaldi-host").display());
    let flags = [&host_types, &format!("-L{}", folder.display()), "-lcuda"];
    Program::build_with(programs.join(source), standard, package, &flags)
}

/// Cases that check themselves, each with the settings of its machine.
macro_rules! cases {
    ($($name:ident: $settings:expr),+ $(,)?) => {
        mod with_kernels {$(
            #[test]
            #[ignore = "needs a build with kernels"]
            fn $name() {
                assert_eq!(super::Machine::get().run(stringify!($name), &$settings), "");
            }
        )+}
    };
}

cases!(
    describing_keeps_no_gpu: [("MOCK_GPUS", "2"), ("MOCK_EXCLUSIVE", "1")],
    peer_copies: [("MOCK_GPUS", "3")],
    a_lent_pinned_tensor_outlasts_its_upload: [],
    a_captured_graph_keeps_its_memory: [],
    a_reset_gpu_starts_anew: [],
    varying_sizes_take_no_driver_call: [("MOCK_GPUS", "4")],
    a_few_large_buffers_take_no_more_memory: [("MOCK_MEBIBYTES", "4096")],
    a_full_gpu_gets_the_cache_back: [("MOCK_MEBIBYTES", "64")],
    streams_share_memory_in_order: [],
    stream_ordered_buffers_wait_for_no_other_stream: [],
    threads_keep_off_the_legacy_stream: [("KEEL_THREADS", "3")],
    a_wait_covers_held_calls_that_another_thread_submitted: [],
    exit_waits_for_a_kernel_that_another_thread_asked_for: [],
    a_call_asks_once_about_a_reset: [],
    a_sleeping_threads_work_is_waited_for: [],
    a_child_leaves_the_gpu_alone: [],
    a_copy_onto_itself_does_nothing: [],
);

#[test]
#[ignore = "needs a build with kernels"]
fn with_kernels_one_gpu_is_chosen_and_kept() {
    let machine = Machine::get();
    let choice = |settings: Settings<'_>| {
        machine.run("select_gpu", &[&[("MOCK_GPUS", "4"), ("KEEL_DEVICE", "")], settings].concat())
    };
    assert_eq!(choice(&[]), "GPU 0, of 1 tried and 1 at once\n");
    let taken = "MOCK_PERCENT_TAKEN";
    assert_eq!(choice(&[(taken, "50,60,0,0")]), "GPU 2, of 3 tried and 2 at once\n");
    assert_eq!(choice(&[(taken, "50,30,40,90")]), "GPU 1, of 4 tried and 2 at once\n");
    assert_eq!(choice(&[("MOCK_EXCLUSIVE", "2,2,1")]), "GPU 2, of 1 tried and 1 at once\n");
    let sizes = ("MOCK_MULTIPROCESSORS", "40,40,132,40");
    assert!(choice(&[sizes, (taken, "0,0,50,0")]).starts_with("GPU 2,"));
    assert!(choice(&[sizes, (taken, "0,0,90,0")]).starts_with("GPU 0,"));
    assert!(choice(&[("MOCK_CAPABILITY", "70,90"), ("MOCK_PTX", "90,0,90")]).starts_with("GPU 2,"));
    assert_eq!(choice(&[("KEEL_DEVICE", "cuda:3")]), "GPU 3, of 1 tried and 1 at once\n");

    assert!(
        choice(&[("MOCK_CAPABILITY", "70,90"), ("MOCK_EXCLUSIVE", "2")]).starts_with("code 46:")
    );
    assert!(choice(&[("MOCK_PTX", "0")]).starts_with("code 0:"));
}

#[test]
#[ignore = "needs a build with kernels"]
fn with_kernels_kaldi_keeps_one_gpu_current() {
    let machine = Machine::get();
    let program = link_with_mock("select-gpu.cpp", "c++14", "keel-kaldi", machine.folder.path());
    let select = |use_gpu, setting| {
        succeed(&mut machine.command(&program, use_gpu, &[("MOCK_GPUS", "4"), setting]))
    };
    assert_eq!(select("yes", ("MOCK_PERCENT_TAKEN", "50,50,20,50")), "2\n");
    assert_eq!(select("wait", ("MOCK_EXCLUSIVE", "2,1")), "1\n");
    assert_eq!(select("optional", ("MOCK_EXCLUSIVE", "2")), "-1\n");
    assert_eq!(select("yes", ("MOCK_EXCLUSIVE", "2")), "refused\n");
    // Waiting would not make these GPUs any newer.
    assert_eq!(select("wait", ("MOCK_CAPABILITY", "70")), "refused\n");
}

#[test]
#[ignore = "needs a build with kernels"]
fn with_kernels_only_code_that_can_wait_starts_early() {
    let machine = Machine::get();
    // The new matrix's zeroing, and the call on it.
    assert_eq!(machine.run("early_launches", &[("MOCK_PTX", "90")]), "2\n");
    assert_eq!(machine.run("early_launches", &[("MOCK_PTX", "80")]), "0\n");
}

#[test]
#[ignore = "needs a build with kernels"]
fn with_kernels_an_old_driver_is_named_with_its_cure() {
    let (machine, old) = (Machine::get(), ("MOCK_VERSION", "11040"));
    machine.refuses(&[old], &["runs CUDA 11.4", "install NVIDIA driver 5"]);
    let output = machine.case("product", &[old, ("KEEL_DEVICE", "auto")]).output().unwrap();
    let warning = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.stdout, b"worked on -1\n");
    assert!(warning.lines().count() == 1 && warning.contains("NVIDIA driver 5"), "{warning}");
}

#[test]
#[ignore = "needs a build with kernels"]
fn with_kernels_a_card_without_code_is_named_with_its_cure() {
    let machine = Machine::get();
    machine.refuses(&[("MOCK_CAPABILITY", "70")], &["is 7.0", "Turing"]);
    machine.refuses(&[("MOCK_CAPABILITY", "110"), ("MOCK_PTX", "0")], &["KEEL_CUDA_ARCHS=110"]);
}

#[test]
#[ignore = "needs a build with kernels"]
fn with_kernels_a_missing_or_old_cublas_is_named_with_its_cure() {
    let machine = Machine::get();
    machine.refuses(&[], &["cuBLAS", "install", "/absent/libcublas.so.13"]);
    // Any library lacks cuBLAS 12's functions, as cuBLAS 11 does.
    machine.refuses(&[("KEEL_CUBLAS", "libcuda.so")], &["cuBLAS", "install", "undefined symbol"]);
}

#[test]
#[ignore = "needs a build with kernels"]
fn with_kernels_the_newest_cublas_that_starts_is_taken() {
    let (machine, folder) = (Machine::get(), tempfile::tempdir().unwrap());
    for major in [12, 13] {
        let library = folder.path().join(format!("libcublas.so.{major}"));
        compile_library("cublas.c", &library, &[&format!("-DMAJOR={major}")]);
    }
    let path = format!("{}:{}", machine.folder.path().display(), folder.path().display());
    for newest in ["12", "13"] {
        let settings =
            [("LD_LIBRARY_PATH", &*path), ("KEEL_CUBLAS", ""), ("MOCK_NEWEST_CUBLAS", newest)];
        assert_eq!(machine.run("product", &settings), format!("cuBLAS {newest} worked on 0\n"));
    }
}

#[test]
fn a_driver_that_does_not_start_is_named_with_its_cure() {
    let machine = Machine::get();
    let cures =
        [("34", "stubs folder"), ("803", "reboot or reinstall"), ("100", "CUDA_VISIBLE_DEVICES")];
    for (status, cure) in cures {
        machine.refuses(&[("MOCK_INIT_STATUS", status)], &[cure]);
    }
}
