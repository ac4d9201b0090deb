//! The `keel` program.

mod devices;

use std::process::ExitCode;

use clap::Parser;

/// GPU memory, matrices and a tsunami solver that also run on the CPU.
#[derive(Parser)]
#[command(name = "keel", version)]
enum Command {
    /// List the CPU and the GPUs, and say why a GPU is unusable if it is
    Devices(devices::Arguments),
}

fn main() -> ExitCode {
    match Command::parse() {
        Command::Devices(arguments) => devices::run(&arguments),
    }
}
