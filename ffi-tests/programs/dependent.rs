//! The main file of a crate that depends on Keel by its Git URL. It multiplies two matrices, and
//! then does what examples/tsunami.c does.

use keel_core::{Buffer, Device, Result};
use keel_matrix::{Blend, Factor, Precision, multiply};
use keel_wave::{Model, Parameters, Solver};

fn main() -> Result<()> {
    let device = Device::default_device()?;
    let stream = device.current_stream();
    let row = Buffer::from_slice(&stream, &[1.0f32, 2.0, 3.0])?;
    let mut square = Buffer::<f32>::zeroed(&stream, 1)?;
    let (left, right) = (Factor::Plain(row.view()), Factor::Transposed(row.view()));
    let assign = Blend { alpha: 1.0, beta: 0.0 };
    multiply(&stream, square.view_mut(), left, right, assign, Precision::Full)?;
    assert_eq!(stream.download(square.view())?, [14.0]);

    let paths: Vec<String> = std::env::args().skip(1).collect();
    let mut model = Model::load(&paths[0], &paths[1], &Parameters::default())?;
    model.load_gauges(&paths[2])?;
    let mut solver = Solver::new(model, &device)?;
    solver.advance((4.0 * 3600.0 / solver.description().time_step) as u64 + 1)?;
    let results = solver.gauge_results()?;
    for (gauge, result) in solver.description().gauges.accepted.iter().zip(results) {
        let minutes = result.arrival_time.unwrap_or(f32::NAN) / 60.0;
        println!("{} {minutes:.2} {:.3}", gauge.site.name, result.max_height);
    }
    Ok(())
}
