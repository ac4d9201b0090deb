//! Every parser on damaged input, under the crate's cap on allocations.

use std::fs;

use keel_core::internal::testing::repository;
use keel_fuzz::{PARSERS, Parser};

fn file(path: &str) -> Vec<u8> {
    fs::read(repository().join("data/fuzz").join(path)).unwrap()
}

fn assert_refused(parser: &str, input: &[u8], cause: &str) {
    let outcome = Parser::named(parser).feed(input).map_err(|error| error.to_string());
    assert!(
        outcome.as_ref().is_err_and(|message| message.contains(cause)),
        "{parser} should say `{cause}` of `{:.200}`, but gave {outcome:?}",
        input.escape_ascii().to_string()
    );
}

/// With the first occurrence of some bytes replaced.
fn replaced(input: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = input.windows(old.len()).position(|window| window == old).unwrap();
    [&input[..at], new, &input[at + old.len()..]].concat()
}

fn mutate(input: &mut Vec<u8>, random: &mut fastrand::Rng) {
    const WORDS: [&str; 12] =
        ["nan", "inf", "-", "0", "1e300", "1e-300", "99999999999", ",", ";", "\n", "\"", " "];
    let start = random.usize(..=input.len());
    let end = input.len().min(start + random.usize(1..9));
    match random.u8(..8) {
        0 => input.truncate(start),
        1 => _ = input.drain(start..end),
        2 => input[start..end].fill(random.choice([0, 0x7f, 0xff]).unwrap()),
        3 | 4 => _ = input.splice(start..start, random.choice(WORDS).unwrap().bytes()),
        _ => input[start..].iter_mut().take(1).for_each(|byte| *byte ^= 1 << random.u8(..8)),
    }
}

#[test]
fn seeds_are_accepted_and_their_mutations_do_no_harm() {
    let rounds = std::env::var("KEEL_FUZZ_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    let only = std::env::var("KEEL_FUZZ_PARSER").ok();
    for parser in
        PARSERS.iter().filter(|parser| only.as_ref().is_none_or(|name| name == parser.name))
    {
        let (seeds, mut random) = ((parser.seeds)(), fastrand::Rng::with_seed(1));
        for (number, seed) in seeds.iter().enumerate() {
            parser.feed(seed).unwrap_or_else(|error| panic!("{} {number}: {error}", parser.name));
        }
        let is_refused = |_: &u32| {
            let mut input = random.choice(&seeds).unwrap().clone();
            (0..random.u8(1..4)).for_each(|_| mutate(&mut input, &mut random));
            parser.feed(&input).is_err()
        };
        assert!((0..rounds).filter(is_refused).count() > 0, "{} refuses nothing", parser.name);
    }
}

#[test]
fn a_small_input_that_claims_a_vast_size_is_refused() {
    let le = |numbers: &[i32]| bytemuck::cast_slice::<_, u8>(numbers).to_vec();
    let most = i32::MAX;
    let kaldi = |start: &str, rest: &[u8]| [b"\0B", start.as_bytes(), rest, &[0; 64]].concat();
    let shape = [&[4][..], &le(&[most]), &[4], &le(&[most])].concat();
    let scale_and_shape = le(&[0, 0, most, most]);
    let sources = (Parser::named("source").seeds)();
    let scenario = &(Parser::named("scenario-file").seeds)()[0];
    let doubles = |x: f64, y: f64| [x.to_be_bytes(), y.to_be_bytes()].concat();
    let flat = replaced(&file("seeds/flat.nc"), &doubles(4.0, 3.0), &doubles(4e4, 3e4));
    let flat = replaced(
        &flat,
        b"xy\0\0\0\0\0\x0c",
        &[b"xy\0\0", &1_200_000_000u32.to_be_bytes()[..]].concat(),
    );
    let tile_side = |tiff: Vec<u8>, tag: u8| {
        let entry = |side: u16| [&[tag, 1, 3, 0, 1, 0, 0, 0][..], &side.to_le_bytes()].concat();
        replaced(&tiff, &entry(16), &entry(65520))
    };
    let vast_tiles = [0x42, 0x43].into_iter().fold(file("seeds/tiled.tif"), tile_side);
    let many_dimensions = [&file("seeds/classic.nc")[..12], &most.to_be_bytes(), &[0; 64]].concat();
    let dlpack = &(Parser::named("dlpack").seeds)()[0];
    for (parser, input, cause) in [
        ("surfer", b"DSAA 90000 90000 0 1 0 1 0 0 1 2".to_vec(), "promises 90000 x 90000 values"),
        ("surfer", replaced(&file("seeds/surfer6.grd"), &[4, 0, 3, 0], &[255; 4]), "65535 x 65535"),
        ("surfer", replaced(&file("seeds/surfer7.grd"), &le(&[3, 4]), &le(&[most; 2])), "promises"),
        (
            "esri",
            b"ncols 1e5 \nnrows 1e5 xllcorner 0 yllcorner 0 cellsize 1e-4 1".into(),
            "promises",
        ),
        ("netcdf", file("claims/sparse.nc"), "promises 100000 x 100000 values"),
        ("netcdf", flat, "promises 40000 x 30000 values"),
        (
            "netcdf",
            replaced(&file("seeds/classic.nc"), b"lat\0\0\0\0\x03", b"lat\0\x7f\0\0\0"),
            "limit",
        ),
        ("netcdf", many_dimensions, "unexpected end of file"),
        ("geotiff", vast_tiles, "65520 x 65520 values exceeds"),
        ("geotiff", file("claims/sparse.tif"), "promises 100000 x 100000 values"),
        ("source", replaced(&sources[3], b"Nx = 2", b"Nx = 2000000000"), "2000000000 subfaults"),
        ("source", replaced(&sources[4], b"segments= 1", b"segments= 1000000"), "1000000 segments"),
        ("source", replaced(&sources[0], b"-mw 8.5", b"-mw 85"), "does not fit on the Earth"),
        ("source", replaced(&sources[7], b"2 mt", b"2e9 mt"), "at 2000000000 time(s)"),
        ("scenario-file", replaced(scenario, b"20arcmin", b"0.001arcsec"), "at most 2^32"),
        ("gauges", b"a 99999999999999".into(), "off the grid"),
        ("kaldi", kaldi("FM ", &shape), "ends within the 2147483647 x 2147483647"),
        ("kaldi", kaldi("DM ", &shape), "ends within the 2147483647 x 2147483647"),
        ("kaldi", kaldi("CM ", &scale_and_shape), "ends within the 2147483647 x 2147483647"),
        ("kaldi", kaldi("CM2 ", &scale_and_shape), "ends within the 2147483647 x 2147483647"),
        ("kaldi", kaldi("CM3 ", &scale_and_shape), "ends within the 2147483647 x 2147483647"),
        ("kaldi-vector", kaldi("FV ", &shape[..5]), "ends within the 1 x 2147483647"),
        ("kaldi-integers", kaldi("", &shape[..5]), "ends within 2147483647 integers"),
        (
            "dlpack",
            replaced(dlpack, &le(&[3, 0, 5]), &le(&[3, most, 5])),
            "exceed the address space",
        ),
    ] {
        assert_refused(parser, &input, cause);
    }
}

#[test]
fn what_was_once_accepted_or_did_harm_is_refused() {
    let mut progress = (Parser::named("progress").seeds)().remove(0);
    progress[130] ^= 1;
    let report = &(Parser::named("report").seeds)()[0];
    let long_peer = format!("\"peer\": \"{}\"", "x".repeat(70_000));
    for (parser, input, cause) in [
        ("netcdf", file("findings/netcdf.rows-coincide"), "closer than the limit"),
        ("dlpack", file("findings/dlpack.offset-wraps"), "address space"),
        ("progress", progress, "damaged"),
        ("source", b"-location -15555 19 30 -dip 9 -rake 90 -mw 8".into(), "not in degrees"),
        (
            "source",
            b"-location 0 89.99999 0 -refpos MT -strike 0 -dip 9 -rake 9 -size 9000 900 -slip 1"
                .into(),
            "pole",
        ),
        (
            "kaldi",
            replaced(&file("../kaldi/compressed-cm2.bin")[..], b"CM2 ", b"CM2 \0\0\xc0\x7f"),
            "scale",
        ),
        ("report", replaced(report, b"\"gbps\": ", b"\"gbps\": -"), "not positive"),
        ("report", replaced(report, b"\"peer\": null", long_peer.as_bytes()), "no device"),
    ] {
        assert_refused(parser, &input, cause);
    }
}
