//! Direct runs: their weights, their maps, and what a failure does to those.

use std::ops::ControlFlow;

use keel_wave::{Alone, Ensemble, Scenario, ScenarioSource, Source};
use netcdf_reader::NcFile;

use crate::{Folder, SUMATRA, device};

#[test]
fn a_small_sample_of_direct_runs_gives_the_curves_of_the_sums() {
    let folder = Folder::new(6, 2);
    let zone = "[[hazard.zone]]\nmagnitudes = [7.5, 9]\nrate = 0.1";
    let keys = "scenarios = 30000\ndirect_runs = 300\nreturn_periods = [100, 2500]";
    let text = format!("{SUMATRA}[hazard]\n{keys}\n{zone}").replace("4h", "3h");
    let hazard = folder.study(&text, &device()).unwrap();
    let (sums, direct) = (hazard.curves.unwrap(), hazard.direct_curves.unwrap());
    let (map, (_, setup)) =
        (folder.variable("out/maps.nc", "return_height"), folder.scenario(&text).unwrap());
    let (grid, gauges) = (setup.domain.terrain.geometry, &setup.gauges.accepted);
    for (gauge, period) in [1, 2].into_iter().flat_map(|gauge| [(gauge, 0), (gauge, 1)]) {
        let [summed, run] = [&sums, &direct].map(|curves| curves.heights[gauge][period].height);
        let mapped = map[(period * grid.ny + gauges[gauge].j) * grid.nx + gauges[gauge].i];
        // About 40 of the runs exceed such a height.
        assert!((run / summed - 1.0).abs() < 0.15, "{run} for {summed}");
        assert!((mapped / run - 1.0).abs() < 0.08, "{mapped} for {run}");
    }
    assert!((direct.rates[0][0] / 0.1 - 1.0).abs() < 0.1, "{}", direct.rates[0][0]);
}

#[test]
fn land_floods_in_a_nest_at_its_return_period() {
    let folder = Folder::new(1, 1);
    let beach =
        (0..41 * 21).map(|cell| format!(" {}", (f64::from(cell % 41) - 30.0).min(0.0) * 4.0 + 0.2));
    folder
        .write("beach.grd", format!("DSAA 41 21 0 40000 0 20000 0 0{}", beach.collect::<String>()));
    folder.write(
        "table.flt",
        "-location 15000 10000 3 -refpos MT -strike 0 -dip 30 -rake 90 -size 20 10 -slip 1",
    );
    let text = r#"
        duration = "30min"
        domain = { coordinates = "cartesian", elevation = "beach.grd" }
        nest = [{ name = "town", region = [26500, 33500, 7500, 12500], resolution = 500 }]
        gauge = [{ name = "port", x = 27600, y = 10100 }, { name = "street", x = 30200, y = 10100 }]
        units = { table = "table.flt" }
        [hazard]
        scenarios = 1000
        direct_runs = 8
        return_periods = [1000]
        pictures = ["street"]
        zone = [{ magnitudes = [6.5, 7.2], rate = 0.01 }]
    "#;
    let hazard = folder.study(text, &device()).unwrap();
    assert!(hazard.warnings.iter().any(|warning| warning.contains("street has no unit sources")));
    assert_eq!(hazard.curves.unwrap().gauges.len(), 1);
    let flow_depth = hazard.direct_curves.unwrap().heights[1][0].height;
    let (_, setup) = folder.scenario(text).unwrap();
    let (street, nx) = (&setup.gauges.accepted[1], setup.domain.nests[0].terrain.geometry.nx);
    let mapped = folder.variable("out/maps.town.nc", "return_height")[street.j * nx + street.i];
    assert!(
        flow_depth > 0.05 && (mapped / flow_depth - 1.0).abs() < 0.3,
        "{mapped} for {flow_depth}"
    );
    for name in ["maps.1000y.town.png", "direct.png", "direct.2-street.png"] {
        assert!(folder.path("out").join(name).exists(), "{name}");
    }
}

#[test]
fn a_slow_bay_that_only_its_nest_has_is_blank_until_the_waves_cross_it() {
    let folder = Folder::new(1, 1);
    folder.write("sea.grd", format!("DSAA 41 21 0 40000 0 20000 0 0{}", " -1000".repeat(41 * 21)));
    // Flats 2 m deep, with pits that make them five times as quick to cross in the outer grid's means.
    let is_flat = |cell: i32| {
        let [x, y] = [cell % 49 - 24, cell / 49 - 24];
        x.abs().max(y.abs()) <= 16 && (x % 4, y % 4) != (0, 0)
    };
    let bay: String =
        (0..49 * 49).map(|cell| if is_flat(cell) { " -2" } else { " -1000" }).collect();
    folder.write("bay.grd", format!("DSAA 49 49 22000 34000 4000 16000 0 0{bay}"));
    folder.write(
        "table.flt",
        "-location 8000 10000 3 -refpos MT -strike 0 -dip 30 -rake 90 -size 12 6 -slip 1",
    );
    let text = r#"
        duration = "8min"
        domain = { coordinates = "cartesian", elevation = ["sea.grd", "bay.grd"], resolution = 1000 }
        nest = [{ name = "bay", region = [22500, 33500, 4500, 15500], resolution = 250 }]
        gauge = [{ name = "open", x = 22900, y = 10100 }, { name = "middle", x = 28100, y = 10100 }]
        units = { table = "table.flt" }
        hazard = { scenarios = 1000, direct_runs = 2, zone = [{ magnitudes = [6, 6.3], rate = 0.1 }] }
    "#;
    let hazard = folder.study(text, &device()).unwrap();
    assert_eq!(hazard.direct_curves.unwrap().is_cut_short, [false, true]);
    let (_, setup) = folder.scenario(text).unwrap();
    let (map, nx) = (
        folder.variable("out/maps.bay.nc", "return_height"),
        setup.domain.nests[0].terrain.geometry.nx,
    );
    let is_blank = setup.gauges.accepted.iter().map(|gauge| map[gauge.j * nx + gauge.i].is_nan());
    assert!(is_blank.eq([false, true]));
}

#[test]
fn a_failure_raises_no_rate_and_is_in_the_file() {
    let (folder, device) = (Folder::new(1, 1), device());
    let (units, (_, setup)) =
        (folder.units(SUMATRA, &device).unwrap(), folder.scenario(SUMATRA).unwrap());
    let sources = [units.source(&[10.0]), Source::Faults(Vec::new())];
    let scenarios = sources.into_iter().zip([0.01, 0.03]).map(|(source, weight)| Scenario {
        name: weight.to_string(),
        source: ScenarioSource::Given(source),
        weight,
    });
    let mut ensemble = Ensemble::of_scenario(&setup);
    ensemble.return_periods = vec![50.0];
    let go_on = |_| ControlFlow::Continue(());
    let report =
        ensemble.run_scenario(&setup, &scenarios.collect::<Vec<_>>(), &device, &Alone, go_on);
    let note = report.unwrap().unwrap().warnings.pop().unwrap();
    assert!(note.contains("have 75") && note.contains("lack up to 3.00e-2 a year"), "{note}");
    let highest = |name| crate::greatest(folder.variable("out/ensemble.nc", name));
    assert_eq!([highest("exceedance_rate") as f32, highest("return_height") as f32], [0.01, 0.0]);
    let maps = NcFile::open(folder.path("out/ensemble.nc")).unwrap();
    assert_eq!(maps.global_attribute("failed_weight").unwrap().value.as_f64(), Some(0.03));
    assert_eq!(folder.variable("out/ensemble.gauges.nc", "finished"), [1.0, 0.0]);
}
