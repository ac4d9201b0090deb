//! Inversions of records whose slip is known, and of Tohoku's.

use std::fmt::Write;

use keel_hazard::{Inversion, Job};
use keel_wave::ScenarioRun;
use keel_wave::observed::height_at;

use crate::*;

/// Buoys on three sides of the table.
const BUOYS: [[f64; 2]; 4] = [[93.0, -1.0], [97.0, -5.0], [90.5, 4.0], [88.0, -6.0]];

/// A direct run takes a delayed slip up to a step late, so the steps are short.
fn scenario(more: &str) -> String {
    let mut text =
        "duration = \"2h\"\nequations = \"linear\"\ntime_step = 1\n[domain]\nelevation = \"grids/indian.grd\"\n\
        region = [86, 102, -8, 8]\nresolution = \"15arcmin\"\n[units]\ntable = \"table.flt\"\n"
            .to_owned();
    for (name, [lon, lat]) in BUOYS.into_iter().enumerate() {
        writeln!(text, "[[gauge]]\nname = {name}\nlon = {lon}\nlat = {lat}").unwrap();
    }
    text + more
}

fn observed(buoy: usize, more: &str) -> String {
    format!("[[observed]]\ngauge = {buoy}\nfile = \"{buoy}.txt\"\n{more}\n")
}

fn all_observed() -> String {
    (0..BUOYS.len()).map(|buoy| observed(buoy, "")).collect()
}

impl Folder {
    fn invert(&self, text: &str) -> Result<Inversion> {
        let (file, setup) = self.scenario(text)?;
        Inversion::of_scenario(&file, &setup, &mut Job::new(&device())).map(Option::unwrap)
    }

    /// Writes each buoy's record, once a minute, of a direct run of a source file.
    fn record(&self, source: &str, mut noise: impl FnMut() -> f64) {
        let text = scenario(&format!("[source]\nfile = \"{source}\""));
        let setup = ScenarioFile::parse(&text, self.0.path()).unwrap().prepare().unwrap();
        let mut run = ScenarioRun::new(setup, &device()).unwrap();
        run.simulation().advance_to(7200.0).unwrap();
        let description = run.simulation().description().clone();
        let series = run.simulation().gauge_series().unwrap();
        for buoy in 0..BUOYS.len() {
            let heights = keel_wave::GaugeReport::against_shore(&description, series, buoy);
            let line = |minute| {
                let time = 60.0 * f64::from(minute) + 7.0;
                format!("{time} {}\n", height_at(&series.times, &heights, time) + noise())
            };
            self.write(&format!("{buoy}.txt"), (0..119).map(line).collect::<String>());
        }
    }

    /// Writes the table with these slips as `true.flt`.
    fn slip(&self, slips: &[f64], delay: f64) {
        let table = self.text("table.flt");
        let lines =
            table.lines().zip(slips).filter(|(_, slip)| **slip > 0.0).map(|(line, slip)| {
                line.replace("-slip 3", &format!("-slip {slip} -rupture_time {delay}\n"))
            });
        self.write("true.flt", lines.collect::<String>());
    }
}

fn magnitude(slips: &[f64]) -> f64 {
    ((slips.iter().sum::<f64>() * 100e3 * 50e3 * 3.5e10).log10() - 9.1) / 1.5
}

#[test]
fn random_slip_is_recovered_from_the_records_of_a_direct_run() {
    let (folder, mut random) = (Folder::new(5, 2), fastrand::Rng::with_seed(5));
    // Without noise and with 5 mm of it, and the error in metres that each may leave.
    for (delay, noise, most) in [(0.0, 0.0, 0.1), (120.0, 0.0, 0.3), (60.0, 0.005, 1.0)] {
        let slips: Vec<_> = (0..10).map(|_| (15.0 * random.f64() - 5.0).max(0.0)).collect();
        folder.slip(&slips, delay);
        folder.record("true.flt", || noise * 12f64.sqrt() * (random.f64() - 0.5));
        let found = folder.invert(&scenario(&all_observed())).unwrap();
        let is_close = |(found, slip): (&f64, &f64)| *found >= 0.0 && (found - slip).abs() < most;
        assert!(
            found.slips.iter().zip(&slips).all(is_close),
            "{:.2?} for {slips:.2?}",
            found.slips
        );
        assert_eq!(found.delay, delay);
        assert!(!found.warnings.iter().any(|warning| warning.contains("`origin_time`")));
        assert!((found.magnitude - magnitude(&slips)).abs() < 0.02, "{found}");
        for record in &found.records {
            assert!(record.left_out.as_ref().unwrap().misfit.variance_reduction > 0.9, "{found}");
        }
    }
}

#[test]
fn an_origin_time_that_is_too_early_is_noticed_and_spoils_no_slip() {
    let folder = Folder::new(2, 1);
    for delay in [450.0, 1200.0] {
        folder.slip(&[2.0, 6.0], delay);
        folder.record("true.flt", || 0.0);
        let found = folder.invert(&scenario(&all_observed())).unwrap();
        assert!(found.warnings.iter().any(|warning| warning.contains("`origin_time`")), "{found}");
        assert_eq!(found.delay, delay);
        assert!((found.magnitude - magnitude(&[2.0, 6.0])).abs() < 0.02, "{found}");
    }
}

#[test]
fn an_origin_time_that_is_far_too_early_is_an_error() {
    let folder = Folder::new(2, 1);
    for (delay, cause) in [(1560.0, "over 1500 s later"), (3000.0, "explains only")] {
        folder.slip(&[2.0, 6.0], delay);
        folder.record("true.flt", || 0.0);
        for keys in ["", "[invert]\nsmoothing = 0.1"] {
            let found = folder.invert(&scenario(&(all_observed() + keys)));
            let error = found.map(|found| found.to_string()).unwrap_err().to_string();
            assert!(error.contains(cause) && error.contains("`origin_time`"), "{error}");
        }
    }
}

#[test]
fn the_written_source_gives_the_fitted_waves_and_a_left_out_record_has_no_say() {
    let folder = Folder::new(3, 2);
    folder.slip(&[2.0, 6.0, 1.0, 0.0, 3.0, 4.0], 90.0);
    folder.record("true.flt", || 0.0);
    // No slip gives this.
    folder.write(
        "3.txt",
        (0..120).map(|minute| format!("{} 0.2\n", 60 * minute)).collect::<String>(),
    );
    let all = folder.invert(&scenario(&all_observed())).unwrap();
    assert!(all.warnings.iter().any(|warning| warning.contains("record of 3")), "{all:?}");
    let three = [observed(0, ""), observed(1, ""), observed(2, ""), observed(3, "invert = false")];
    let found = folder.invert(&scenario(&three.concat())).unwrap();
    assert!(found.records[3].fitted.is_none());
    let [predicted, expected] =
        [&found, &all].map(|found| found.records[3].left_out.as_ref().unwrap());
    assert!(predicted.heights.iter().zip(&expected.heights).all(|(a, b)| (a - b).abs() < 1e-6));
    assert_eq!(folder.text("out/inversion_misfits.csv").lines().count(), 1 + 3 * 2 + 1);

    folder.record("out/inversion.flt", || 0.0);
    let run = keel_wave::observed::read(&folder.path("0.txt"), None, 7200.0, None).unwrap();
    let fitted = found.records[0].fitted.as_ref().unwrap();
    for ((_, height), sum) in run.iter().rev().zip(fitted.heights.iter().rev()) {
        assert!((height - sum).abs() < 0.02 * fitted.misfit.observed_peak_m, "{height} for {sum}");
    }

    let roughness = |smoothing: f64| {
        let keys = format!("{}[invert]\nsmoothing = {smoothing}\ndelay = 90", three.concat());
        let slips = folder.invert(&scenario(&keys)).unwrap().slips;
        greatest(slips.iter().copied()) / slips.iter().sum::<f64>()
    };
    assert!(roughness(0.0) > 0.33 && roughness(100.0) < 0.25);
}

#[test]
fn what_cannot_be_inverted_is_named() {
    let folder = Folder::new(1, 1);
    folder
        .write("0.txt", (0..120).map(|minute| format!("{} 0\n", 60 * minute)).collect::<String>());
    folder.write("1.txt", "0 0.1\n60 0.2\n");
    for (keys, cause) in [
        (String::new(), "needs [[observed]]"),
        (observed(0, "invert = false"), "needs [[observed]]"),
        (observed(0, ""), "no slip on these units explains"),
        (observed(1, ""), "the record of 1 is not used"),
        (observed(0, "[invert]\nsmoothing = -1"), "`smoothing` must be"),
        (observed(0, "[invert]\ndelay = \"3h\""), "`delay` must be"),
    ] {
        let error = folder.invert(&scenario(&keys)).unwrap_err().to_string();
        assert!(error.contains(cause), "`{cause}` is not in: {error}");
        assert!(!folder.path("out/inversion.flt").exists());
    }
    let own = scenario(&observed(0, "")).replace("table.flt", "out/inversion.flt");
    folder.write("out/inversion.flt", folder.text("table.flt"));
    assert!(folder.invert(&own).unwrap_err().to_string().contains("would overwrite the input"));
    let error = Folder::new(1, 1);
    error.write("table.flt", folder.text("table.flt").repeat(2001));
    error.write("0.txt", folder.text("0.txt"));
    assert!(
        error.invert(&scenario(&observed(0, ""))).unwrap_err().to_string().contains("at most 2000")
    );
}

#[test]
fn tohokus_four_buoys_give_its_magnitude_and_predict_each_other() {
    let (folder, data) = (Folder::new(0, 0), repository().join("data/wave"));
    let mut grid = Vec::new();
    lzma_rs::xz_decompress(
        &mut &fs::read(data.join("grids/pacific.grd.xz")).unwrap()[..],
        &mut grid,
    )
    .unwrap();
    folder.write("pacific.grd", grid);
    let mut text = format!(
        "duration = \"2h\"\norigin_time = 2011-03-11T05:46:24Z\n[domain]\nelevation = \"pacific.grd\"\n\
         region = [138, 160, 27, 48]\n[output]\nformats = []\n[units]\ntable = {:?}\n",
        data.join("sources/japan_sift.csv")
    );
    for (name, lon, lat) in [
        (21418, 148.694, 38.711),
        (21401, 152.583, 42.617),
        (21413, 152.1167, 30.5153),
        (21419, 155.736, 44.455),
    ] {
        let file = data.join(format!("ndbc/{name}.txt"));
        writeln!(text, "[[gauge]]\nname = {name}\nlon = {lon}\nlat = {lat}").unwrap();
        writeln!(text, "[[observed]]\ngauge = {name}\nfile = {file:?}").unwrap();
    }
    let found = folder.invert(&text).unwrap();
    assert!((8.8..=9.1).contains(&found.magnitude), "{found}");
    for record in &found.records {
        let misfit = &record.left_out.as_ref().unwrap().misfit;
        assert!((misfit.computed_peak_m / misfit.observed_peak_m - 1.0).abs() < 0.4, "{found}");
        // The nearest buoy saw short waves, which the others had lost and so cannot predict.
        assert!(record.name == "21418" || misfit.variance_reduction > 0.5, "{found}");
    }
}
