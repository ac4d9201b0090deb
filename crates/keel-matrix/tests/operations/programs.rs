//! Scopes and recorded programs against the same calls made one by one.

use keel_core::internal::StreamInternals;
use keel_core::{Buffer, Device, Error, Result, Stream};
use keel_matrix::*;

use crate::harness::{Case, properties};
use crate::random_calls::{arena_size, random_calls};

properties!(
    programs_give_the_bits_of_single_calls: 100,
    scopes_give_the_bits_of_single_calls: 100,
    generated_kernels_give_the_bits_of_single_calls: 12,
    the_deferred_mode_gives_the_bits_of_single_calls: 40,
);
keel_core::device_tests!(
    a_long_chain_is_one_pass,
    a_backward_pass_gives_the_bits_of_single_calls,
    each_run_draws_fresh_numbers,
    a_freed_buffer_is_an_error,
    temporaries_belong_to_the_program,
    what_cannot_be_recorded_is_refused,
    state_made_while_recording_is_refused,
    a_bad_index_is_reported_on_the_stream_of_the_run,
);

const RATE: f64 = 0.123;

fn run(program: &mut Program, stream: &Stream) -> Result<()> {
    // SAFETY: each test has its buffers to itself, and all of them are Keel's.
    unsafe { program.run(stream) }
}

fn record(stream: &Stream, calls: impl FnOnce() -> Result<()>) -> Program {
    let recording = Recording::begin(stream.device()).unwrap();
    calls().unwrap();
    Program::new(recording).unwrap()
}

/// Any NaN counts as the same.
pub fn bits<T: Real>(stream: &Stream, buffer: &Buffer<T>) -> Vec<Option<u64>> {
    let values = stream.download(buffer.view()).unwrap();
    values.into_iter().map(|x| Some(x.widen()).filter(|x| !x.is_nan()).map(f64::to_bits)).collect()
}

/// Buffers with the same contents, large enough for `random_calls`.
fn arenas<T: Real, const N: usize>(case: &mut Case) -> [Buffer<T>; N] {
    let values = (0..arena_size(case.shape)).map(|_| 2.5 * case.random.f64() - 0.5);
    let values: Vec<T> = values.map(T::narrow).collect();
    [0; N].map(|_| Buffer::from_slice(&case.stream, &values).unwrap())
}

fn programs_give_the_bits_of_single_calls<T: Real>(case: &mut Case) {
    let [mut plain, mut recorded] = arenas::<T, 2>(case);
    let (shape, seed, stream) = (case.shape, case.random.u64(..), &case.stream);
    let recording = Recording::begin(stream.device()).unwrap();
    let accepted = random_calls(stream, &mut recorded, shape, seed, RATE);
    let mut program = Program::new(recording).unwrap();
    // A GPU's third run is a graph.
    for round in 0..3 {
        assert_eq!(random_calls(stream, &mut plain, shape, seed, RATE), accepted);
        run(&mut program, stream).unwrap();
        assert!(bits(stream, &recorded) == bits(stream, &plain), "run {round} differs");
    }
}

/// Once a GPU has a graph of the calls, their scalars change, then their memory, then their shape.
fn scopes_give_the_bits_of_single_calls<T: Real>(case: &mut Case) {
    let [mut plain, mut held, mut other] = arenas::<T, 3>(case);
    let ((rows, cols), seed, stream) = (case.shape, case.random.u64(..), &case.stream);
    let mut scope = Scope::new();
    // 0 and 2 turn some functions into others.
    for (round, rate) in [RATE, RATE, RATE, 0.7, 0.7, 0.7, 2.0, 0.0].into_iter().enumerate() {
        if round == 4 {
            stream.copy(other.view_mut(), held.view()).unwrap();
            std::mem::swap(&mut held, &mut other);
        }
        let shape = if round == 5 { (rows - rows / 3, cols) } else { (rows, cols) };
        let calls = || Ok::<_, Error>(random_calls(stream, &mut held, shape, seed, rate));
        assert_eq!(scope.run(calls).unwrap(), random_calls(stream, &mut plain, shape, seed, rate));
        assert!(bits(stream, &held) == bits(stream, &plain), "round {round} differs");
    }
}

/// Only a GPU has them. The other properties seldom run a fusion often enough to get its kernel.
fn generated_kernels_give_the_bits_of_single_calls<T: Real>(case: &mut Case) {
    let [start, mut plain, mut held] = arenas::<T, 3>(case);
    let (shape, seed, stream) = (case.shape, case.random.u64(..), &case.stream);
    let accepted = random_calls(stream, &mut plain, shape, seed, RATE);
    for round in 0..if stream.device().is_gpu() { 4 } else { 1 } {
        keel_core::internal::wait_for_generated_kernels();
        stream.copy(held.view_mut(), start.view()).unwrap();
        let calls = || Ok::<_, Error>(random_calls(stream, &mut held, shape, seed, RATE));
        assert_eq!(Scope::new().run(calls).unwrap(), accepted);
        assert!(bits(stream, &held) == bits(stream, &plain), "round {round} differs");
    }
    assert_eq!(internal::count_generated_kernels().1, 0, "a kernel did not compile");
}

/// The mode is the whole process's, and must not disturb the tests that run meanwhile either.
fn the_deferred_mode_gives_the_bits_of_single_calls<T: Real>(case: &mut Case) {
    static OWNER_OF_MODE: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _owner = OWNER_OF_MODE.lock();
    let [mut plain, mut deferred] = arenas::<T, 2>(case);
    let (shape, seed, stream) = (case.shape, case.random.u64(..), &case.stream);
    let rounds = |arena: &mut Buffer<T>| -> Vec<_> {
        (0..5).map(|round| random_calls(stream, arena, shape, seed ^ (round / 4), RATE)).collect()
    };
    let accepted = rounds(&mut plain);
    Scope::set_deferred(true).unwrap();
    assert_eq!(keel_core::internal::scope::holds_calls_on(stream), !stream.is_immediate());
    // The thread ends with calls held.
    let outcome = std::thread::scope(|threads| threads.spawn(|| rounds(&mut deferred)).join());
    let results = bits(stream, &deferred);
    Scope::set_deferred(false).unwrap();
    assert_eq!(outcome.unwrap(), accepted);
    assert!(results == bits(stream, &plain));
}

/// Large enough for the kernels whose threads take several packs.
fn a_long_chain_is_one_pass(device: &Device) {
    let stream = &device.current_stream();
    for (rows, cols, is_binary) in [(1100, 1031, true), (1100, 1031, false), (4000, 300, true)] {
        let mut random = Random::new(1);
        let mut drawn = |rows, cols| {
            let mut buffer = Buffer::<f32>::pitched(stream, rows, cols).unwrap();
            random.fill(stream, buffer.view_mut(), Distribution::Uniform).unwrap();
            buffer
        };
        let (source, row, column) = (drawn(rows, cols), drawn(1, cols), drawn(rows, 1));
        let [mut fused, mut plain] =
            [0; 2].map(|_| Buffer::<f32>::pitched(stream, rows, cols + 1).unwrap());
        let chain = |x: &mut Buffer<f32>| {
            let mut apply = |function, inputs: &[Input<f32>], scalars: &[f64]| {
                map(stream, x.view_mut().columns(1..cols + 1)?, function, inputs, scalars)
            };
            apply(Function::AddScaled, &[row.view().into(), Input::Target], &[1.0, 1.0])?;
            apply(Function::Multiply, &[column.view().into(), Input::Target], &[])?;
            apply(Function::AddScaled, &[source.view().into(), Input::Target], &[0.5, 1.0])?;
            if !is_binary {
                let inputs = [source.view().into(), row.view().into(), Input::Target];
                apply(Function::MultiplyAdd, &inputs, &[0.5, 1.0])?;
            }
            apply(Function::Log, &[Input::Target], &[])
        };
        let mut program = record(stream, || chain(&mut fused));
        assert_eq!(program.passes().unwrap(), 1);
        run(&mut program, stream).and_then(|()| chain(&mut plain)).unwrap();
        assert!(bits(stream, &fused) == bits(stream, &plain));
        Scope::new().run(|| chain(&mut fused)).and_then(|()| chain(&mut plain)).unwrap();
        assert!(bits(stream, &fused) == bits(stream, &plain));
    }
}

/// Its products, sums and updates are partly independent, and long enough to overlap on a GPU.
fn a_backward_pass_gives_the_bits_of_single_calls(device: &Device) {
    let stream = &device.current_stream();
    let backward = |state: &mut [Buffer<f32>; 6]| {
        let [input, gradient, below, weights, step, bias] = state;
        for _ in 0..3 {
            let (shrink, full) = (Blend::new(1.0 / 256.0, 0.5), Precision::Full);
            let (back, across) =
                (Factor::Transposed(weights.view()), Factor::Transposed(input.view()));
            multiply(stream, below.view_mut(), gradient.view().into(), back, shrink, full)?;
            map(stream, below.view_mut(), Function::Tanh, &[Input::Target], &[])?;
            multiply(stream, step.view_mut(), across, gradient.view().into(), shrink, full)?;
            reduce(stream, bias.view_mut(), Reduction::Sum, &[gradient.view()], shrink)?;
            let update = [step.view().into(), Input::Target];
            map(stream, weights.view_mut(), Function::AddScaled, &update, &[-RATE, 1.0])?;
            let next = [below.view().into(), bias.view().into()];
            map(stream, gradient.view_mut(), Function::AddScaled, &next, &[1.0, 1.0])?;
        }
        Ok(())
    };
    // On Hopper, the first products are SGEMM's and the second are split.
    for (batch, width) in [(48, 300), (256, 512)] {
        let [mut recorded, mut held, mut plain] = [0; 3].map(|_| {
            let mut random = Random::new(3);
            [batch, batch, batch, width, width, 1].map(|rows| {
                let mut buffer = Buffer::pitched(stream, rows, width).unwrap();
                random.fill(stream, buffer.view_mut(), Distribution::Normal).unwrap();
                buffer
            })
        });
        let mut program = record(stream, || backward(&mut recorded));
        let mut scope = Scope::new();
        (0..5).for_each(|_| run(&mut program, stream).unwrap());
        (0..5).for_each(|_| scope.run(|| backward(&mut held)).unwrap());
        (0..5).for_each(|_| backward(&mut plain).unwrap());
        for state in [recorded, held] {
            assert!(state.iter().zip(&plain).all(|(a, b)| bits(stream, a) == bits(stream, b)));
        }
    }
}

fn each_run_draws_fresh_numbers(device: &Device) {
    let stream = &device.current_stream();
    let [mut recorded, mut plain] = [0; 2].map(|_| Buffer::<f32>::pitched(stream, 5, 7).unwrap());
    let draw = |random: &mut Random, x: &mut Buffer<f32>| {
        random.fill(stream, x.view_mut(), Distribution::Normal)?;
        map(stream, x.view_mut(), Function::Abs, &[Input::Target], &[])
    };
    let (mut random, mut reference, mut seen) = (Random::new(9), Random::new(9), Vec::new());
    let mut program = record(stream, || draw(&mut random, &mut recorded));
    for _ in 0..5 {
        run(&mut program, stream).and_then(|()| draw(&mut reference, &mut plain)).unwrap();
        assert_eq!(bits(stream, &recorded), bits(stream, &plain));
        seen.push(bits(stream, &recorded));
    }
    draw(&mut random, &mut plain).unwrap();
    assert!(seen[0] != seen[1] && !seen.contains(&bits(stream, &plain)));
}

fn a_freed_buffer_is_an_error(device: &Device) {
    let stream = &device.current_stream();
    let mut x = Buffer::from_slice(stream, &[1.0f32, 2.0]).unwrap();
    let mut program =
        record(stream, || map(stream, x.view_mut(), Function::Scale, &[Input::Target], &[3.0]));
    run(&mut program, stream).unwrap();
    drop(x);
    // The pool is likely to hand the same address out again.
    let successor = Buffer::from_slice(stream, &[5.0f32, 6.0]).unwrap();
    assert!(run(&mut program, stream).unwrap_err().to_string().contains("freed or resized"));
    assert_eq!(stream.download(successor.view()).unwrap(), [5.0, 6.0]);
}

fn temporaries_belong_to_the_program(device: &Device) {
    let stream = &device.current_stream();
    let mut x = Buffer::from_slice(stream, &[1.0f64, 2.0]).unwrap();
    let mut program = record(stream, || {
        let (mut column, mut whole) =
            (Buffer::pitched(stream, 2, 1)?, Buffer::<i32>::pitched(stream, 2, 1)?);
        transpose(stream, column.view_mut(), x.view(), Blend::new(1.5, 1.0))?;
        convert(stream, whole.view_mut(), column.view())?;
        convert(stream, column.view_mut(), whole.view())?;
        transpose(stream, x.view_mut(), column.view(), Blend::new(1.0, 1.0))
    });
    let bystander = Buffer::from_slice(stream, &[7.0f64; 2]).unwrap();
    run(&mut program, stream).and_then(|()| run(&mut program, stream)).unwrap();
    assert_eq!(stream.download(x.view()).unwrap(), [5.0, 12.0]);
    assert_eq!(stream.download(bystander.view()).unwrap(), [7.0; 2]);
}

fn what_cannot_be_recorded_is_refused(device: &Device) {
    let stream = &device.current_stream();
    let mut x = Buffer::from_slice(stream, &[1.0f32, 2.0]).unwrap();
    let recording = Recording::begin(device).unwrap();
    let failures = [
        stream.download(x.view()).map(drop),
        reduce_to_host(stream, Reduction::Sum, &[x.view()]).map(drop),
        Buffer::from_slice(stream, &[1.0f32]).map(drop),
        stream.synchronize(),
        device.synchronize(),
    ];
    for failure in failures {
        assert!(failure.unwrap_err().to_string().contains("cannot be recorded"));
    }
    stream.fill(x.view_mut(), 0.0).unwrap();
    drop(recording);
    assert_eq!(stream.download(x.view()).unwrap(), [1.0, 2.0]);
}

fn state_made_while_recording_is_refused(device: &Device) {
    let stream = &device.current_stream();
    let gradient = Buffer::from_slice(stream, &[1.0f32; 5000]).unwrap();
    drop(Buffer::from_slice(stream, &[42.0f32; 5000]).unwrap());
    let momentum = |velocity: &mut Buffer<f32>| {
        let inputs = [gradient.view().into(), Input::Target];
        map(stream, velocity.view_mut(), Function::AddScaled, &inputs, &[1.0, 0.5]).unwrap();
    };
    let recording = Recording::begin(device).unwrap();
    let mut velocity = Buffer::zeroed(stream, 5000).unwrap();
    momentum(&mut velocity);
    let refusal = Program::new(recording).unwrap_err().to_string();
    assert!(refusal.contains("start it afresh"), "{refusal}");
    assert_eq!(stream.download(velocity.view()).unwrap(), [0.0; 5000]);

    // A result that is overwritten before it is read carries nothing from run to run.
    let recording = Recording::begin(device).unwrap();
    let mut result = Buffer::zeroed(stream, 5000).unwrap();
    stream.copy(result.view_mut(), gradient.view()).unwrap();
    momentum(&mut result);
    run(&mut Program::new(recording).unwrap(), stream).unwrap();
    assert_eq!(stream.download(result.view()).unwrap(), [1.5; 5000]);
}

fn a_bad_index_is_reported_on_the_stream_of_the_run(device: &Device) {
    let stream = &Stream::new(device).unwrap();
    let (source, index) =
        (Buffer::from_slice(stream, &[4.0f32]).unwrap(), Buffer::from_slice(stream, &[3]).unwrap());
    let mut target = Buffer::<f32>::pitched(stream, 1, 1).unwrap();
    let mut program = record(stream, || {
        stream.fill(target.view_mut(), 1.0)?;
        gather(
            stream,
            target.view_mut(),
            source.view(),
            Indices::new(Select::Rows, index.view()),
            Update::Add(2.0),
        )
    });
    stream.synchronize().unwrap();
    for _ in 0..2 {
        let other = Stream::new(device).unwrap();
        assert!(run(&mut program, &other).and_then(|()| other.synchronize()).is_err());
    }
    stream.synchronize().unwrap();
}
