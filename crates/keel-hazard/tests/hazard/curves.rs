//! Hazard curves against a closed form and a plain sum, however the work is divided.

use std::fs;
use std::ops::ControlFlow;
use std::sync::{Barrier, Mutex};

use keel_core::{Device, device_tests};
use keel_hazard::{Catalogue, Hazard, Job, UnitSources};
use keel_wave::Team;

use crate::{Folder, SUMATRA, device, greatest, moment};

device_tests!(every_device_counts_as_a_plain_sum_does);

/// On one unit, a wave's height is in proportion to the earthquake's moment.
#[test]
fn one_unit_has_the_curve_of_the_magnitudes_law() {
    let (folder, [least, most]) = (Folder::new(1, 1), [7.0, 8.5]);
    for corner in [f64::INFINITY, 8.0] {
        let zone = format!(
            "magnitudes = [{least}, {most}]\nrate = 0.5\nb = 0.9\ncorner_magnitude = {corner}"
        );
        let text = format!(
            "{SUMATRA}[hazard]\nscenarios = 20000\nreturn_periods = [1, 10, 50]\n[[hazard.zone]]\n{zone}"
        );
        let curves = folder.study(&text, &device()).unwrap().curves.unwrap();
        let units = folder.units(&text, &device()).unwrap();
        let above = |magnitude: f64| {
            let ratio = moment(magnitude) / moment(least);
            ratio.powf(-0.9 / 1.5) * ((1.0 - ratio) * moment(least) / moment(corner)).exp()
        };
        let rate = |magnitude: f64| {
            0.5 * (above(magnitude.clamp(least, most)) - above(most)) / (1.0 - above(most))
        };
        for gauge in 0..3 {
            let for_a_metre = greatest(units.sum([(0, 1.0)], gauge));
            let magnitude =
                |height: f64| ((height / for_a_metre * 3.5e10 * 5e9).log10() - 9.1) / 1.5;
            for (level, found) in curves.levels.iter().zip(&curves.rates[gauge]) {
                let expected = rate(magnitude(*level));
                assert!((found - expected).abs() <= 2e-3 * expected + 2e-5, "{found} at {level} m");
            }
            let [yearly, others @ ..] = &curves.heights[gauge][..] else { unreachable!() };
            assert_eq!((yearly.height, yearly.likeliest_place()), (0.0, None));
            for at in others {
                let smallest = magnitude(at.height);
                assert!((rate(smallest) * at.period - 1.0).abs() < 2e-3, "{at:?}");
                for (middle, share) in curves.magnitudes.iter().zip(&at.by_magnitude) {
                    let [from, to] =
                        [middle - 0.05, middle + 0.05].map(|end| rate(end.max(smallest)));
                    assert!((share - (from - to) * at.period).abs() < 0.03, "{middle}: {at:?}");
                }
                assert!((at.by_place[0] - 1.0).abs() < 1e-9);
            }
        }
    }
}

const TWO_ZONES: &str = "
[[hazard.zone]]
magnitudes = [7.5, 9]
rate = 0.1
[[hazard.zone]]
magnitudes = [7, 8.2]
rate = 0.4
region = [90, 96.5, -5, 5]
";

fn every_device_counts_as_a_plain_sum_does(device: &Device) {
    let (folder, text) =
        (Folder::new(6, 2), format!("{SUMATRA}[hazard]\nscenarios = 9000{TWO_ZONES}"));
    let curves = folder.study(&text, device).unwrap().curves.unwrap();
    let units = UnitSources::read(&folder.path("out/units.nc")).unwrap();
    let (file, _) = folder.scenario(&text).unwrap();
    let catalogue =
        Catalogue::new(file.hazard().unwrap(), &units.faults, units.coordinates).unwrap();
    let ruptures: Vec<_> = catalogue.ruptures(0..9000).unwrap().collect();
    for gauge in 0..4 {
        let peaks = ruptures.iter().map(|rupture| {
            let slips = rupture.slips.iter().map(|(unit, slip)| (*unit, f64::from(*slip)));
            greatest(units.sum(slips, gauge)) as f32
        });
        let peaks: Vec<_> = peaks.collect();
        let exceeding = |level: f64| {
            ruptures
                .iter()
                .zip(&peaks)
                .filter(move |(_, peak)| **peak > level as f32)
                .map(|(one, _)| one)
        };
        for (level, found) in curves.levels.iter().zip(&curves.rates[gauge]) {
            // The least rate of a rupture is a million times this.
            let expected: f64 = exceeding(*level).map(|rupture| rupture.rate).sum();
            assert!((found - expected).abs() < 1e-12, "{found} for {expected} at {level} m");
        }
        let at = &curves.heights[gauge][0];
        for (unit, share) in at.by_place.iter().enumerate() {
            let there = exceeding(at.height).filter(|rupture| rupture.place == unit);
            let expected = there.map(|rupture| rupture.rate).sum::<f64>() * at.period;
            assert!((share - expected).abs() < 0.02, "{share} for {expected}");
        }
    }
    // At the last gauge, one unit's wave doubles in the last minutes.
    assert!(
        folder
            .text("out/hazard.curves.csv")
            .starts_with("height_m,above,near,'=far,aside (run too short)\n0.001,")
    );
    assert_eq!(folder.text("out/hazard.heights.csv").lines().count(), 1 + 4 * 3);
    assert_eq!(folder.variable("out/hazard.nc", "exceedance_rate"), curves.rates.concat());
}

/// Threads that stand in for processes.
struct Rank<'a>(usize, &'a (Barrier, Mutex<[Vec<u8>; 3]>));

impl Team for Rank<'_> {
    fn rank_and_size(&self) -> (usize, usize) {
        (self.0, 3)
    }

    fn take_largest(&self, bytes: &mut [u8]) {
        let (barrier, all) = self.1;
        all.lock().unwrap()[self.0] = bytes.into();
        barrier.wait();
        for theirs in all.lock().unwrap().iter() {
            bytes.iter_mut().zip(theirs).for_each(|(own, other)| *own = *other.max(own));
        }
        barrier.wait();
    }
}

#[test]
fn stopping_and_ranks_change_no_byte() {
    let text = format!("{SUMATRA}[hazard]\nscenarios = 70000\ndirect_runs = 12{TWO_ZONES}")
        .replace("4h", "1h");
    let [whole, pieces] = [(); 2].map(|()| Folder::new(5, 2));
    whole.study(&text, &Device::cpu()).unwrap();

    let ((file, setup), device) = (pieces.scenario(&text).unwrap(), device());
    let meeting = (Barrier::new(3), Mutex::default());
    let run_until_stopped = |rank: Option<usize>| {
        let (team, mut job) = (rank.map(|rank| Rank(rank, &meeting)), Job::new(&device));
        job.team = team.as_ref().map_or(job.team, |team| team);
        job.observe = Box::new(|_| ControlFlow::Break(()));
        Hazard::study(&file, &setup, &mut job).unwrap().is_some()
    };
    let by_three_ranks = || {
        std::thread::scope(|scope| {
            let others = [1, 2].map(|rank| scope.spawn(move || run_until_stopped(Some(rank))));
            let has_ended = run_until_stopped(Some(0));
            assert!(others.into_iter().all(|other| other.join().unwrap() == has_ended));
            has_ended
        })
    };
    assert!((0..30).any(|_| run_until_stopped(None) || by_three_ranks()));
    let files =
        fs::read_dir(whole.path("out")).unwrap().flatten().filter(|entry| entry.path().is_file());
    let names: Vec<_> = files.map(|entry| format!("out/{}", entry.file_name().display())).collect();
    assert_eq!(names.len(), 11, "{names:?}");
    for name in names {
        assert!(
            fs::read(whole.path(&name)).unwrap() == fs::read(pieces.path(&name)).unwrap(),
            "{name}"
        );
    }
}

#[test]
fn gauges_that_the_run_is_too_short_for_are_named() {
    let keys = "[hazard]\nscenarios = 1000\nzone = [{ magnitudes = [7.5, 8], rate = 0.1 }]\n";
    let cut_short = |scenario: &str| {
        let folder = Folder::new(2, 2);
        let hazard = folder.study(scenario, &device()).unwrap();
        let warning = hazard.warnings.iter().find(|warning| warning.contains("`duration`"));
        assert!(warning.is_none_or(|it| it.contains("too low at =far, aside;")), "{warning:?}");
        let late = hazard.curves.as_ref().unwrap().is_cut_short.clone();
        assert_eq!(late, hazard.direct_curves.as_ref().unwrap().is_cut_short);
        assert_eq!(warning.is_some(), late[2]);

        let with_gauges = hazard.files.iter().filter(|it| !it.ends_with("maps.ruptures.csv"));
        let contents = with_gauges.map(|path| fs::read(path).unwrap());
        let texts: Vec<_> = contents.chain([hazard.to_string().into_bytes()]).collect();
        assert_eq!(texts.len(), 7);
        for text in texts.iter().map(|bytes| String::from_utf8_lossy(bytes)) {
            let is_marked = |name| text.contains(&format!("{name} (run too short)"));
            assert_eq!(["near", "far"].map(is_marked), late[1..3]);
        }

        let (_, setup) = folder.scenario(scenario).unwrap();
        let [heights, rates, bounds] = ["return_height", "exceedance_rate", "least_return_height"]
            .map(|name| folder.variable("out/maps.nc", name));
        let chances = folder.variable("out/maps.nc", "exceedance_probability");
        assert!(chances.iter().map(|it| it.is_nan()).eq(rates.iter().map(|it| it.is_nan())));
        for (gauge, is_late) in setup.gauges.accepted.iter().zip(&late) {
            let node = gauge.j * setup.domain.terrain.geometry.nx + gauge.i;
            assert_eq!([heights[node].is_nan(), rates[node].is_nan()], [*is_late; 2]);
            assert!(bounds[node] >= 0.0 && (*is_late || bounds[node] == heights[node]));
        }
        late
    };
    let scenario = format!("{SUMATRA}{keys}direct_runs = 3\n");
    assert_eq!(cut_short(&scenario.replace("4h", "90min")), [false, false, true, true]);
    assert_eq!(cut_short(&scenario), [false; 4]);
}

#[test]
fn one_late_unit_among_many_cuts_a_gauge_short_if_it_can_slip() {
    let folder = Folder::new(6, 2);
    let far = "-location 103 -7.5 5 -refpos MT -strike 300 -dip 15 -rake 90 -size 100 50 -slip 3";
    folder.write("table.flt", folder.text("table.flt") + far);
    let is_cut_short = |region: &str| {
        let zone = format!("zone = [{{ magnitudes = [7.5, 7.6], rate = 0.1{region} }}]");
        let text = format!("{SUMATRA}[hazard]\nscenarios = 1000\n{zone}").replace("4h", "95min");
        folder.study(&text, &device()).unwrap().curves.unwrap().is_cut_short[1]
    };
    assert_eq!(["", ", region = [90, 100, -3, 6]"].map(is_cut_short), [true, false]);
}
