//! easyWave's command line, in which a word selects a flag by starting like it.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::path::PathBuf;

use keel_core::{DeviceChoice, Error, Result, require};
use keel_wave::{Outputs, Parameters};

use super::long_options;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Mode {
    #[default]
    Single,
    Ensemble,
}

/// Flags that an ensemble has no use for.
const SINGLE_ONLY: [&str; 5] = ["source", "prop|agation", "prog|ress", "dump", "ssh_tran|sparency"];

/// Everything that the command line sets.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Job {
    pub mode: Mode,
    pub grid: Option<PathBuf>,
    /// For an ensemble, the list of them.
    pub source: Option<PathBuf>,
    pub seconds: Option<f64>,
    pub gauges: Option<PathBuf>,
    pub parameters: Parameters,
    pub outputs: Outputs,
    /// A gauge's name, and a file.
    pub observed: Vec<(OsString, OsString)>,
    pub thresholds: Option<Vec<f64>>,
    pub restart: bool,
    pub progress_interval: f64,
    pub gauge_report: bool,
    pub no_log: bool,
    pub verbose: bool,
    pub insist_on_gpu: bool,
    pub insist_on_cpu: bool,
    pub named_device: Option<DeviceChoice>,
    pub warnings: Vec<String>,
}

enum Action {
    Switch(fn(&mut Job)),
    Text(&'static str, fn(&mut Job, &OsStr)),
    Real(&'static str, fn(&mut Job, f64)),
    Whole(&'static str, fn(&mut Job, f64)),
}

/// A word must start with the part of the name before any `|`.
type Flag = (&'static str, Action, &'static str);

use Action::{Real, Switch, Text, Whole};

#[rustfmt::skip]
const FLAGS: [Flag; 29] = [
    ("grid", Text("FILE", |job, v| job.grid = Some(v.into())), "Bathymetry: NetCDF, GeoTIFF, ESRI ASCII or Surfer (required)"),
    ("source", Text("FILE", |job, v| job.source = Some(v.into())), "Fault file, .param, .fsp or uplift grid (required)"),
    ("time", Whole("MIN", |job, v| job.seconds = Some(60.0 * v)), "Time to simulate (required)"),
    ("step", Whole("SEC", |job, v| job.parameters.time_step = v), "Time step [0: automatic]"),
    ("cor|iolis", Switch(|job| job.parameters.coriolis = true), "Include the Coriolis force"),
    ("lab|el", Text("TEXT", |job, v| job.outputs.label = v.into()), "Start of the output paths [eWave]"),
    ("prop|agation", Real("MIN", |job, v| job.outputs.frame_interval = (60.0 * v).trunc()), "Time between frames, 0 for none [5]"),
    ("prog|ress", Real("MIN", |job, v| job.progress_interval = (60.0 * v).trunc()), "Time between progress lines, 0 for none [10]"),
    ("dump", Whole("SEC", |job, v| job.outputs.dump_interval = v), "Rewrite the final files this often in real time [0: never]"),
    ("min_depth", Real("M", |job, v| job.parameters.min_depth = v), "Deepen shallower water to this [10]"),
    ("ssh0_rel", Real("RATIO", |job, v| job.parameters.source_cut_relative = v), "Drop uplift below this share of its peak [0.01]"),
    ("ssh0_abs", Real("M", |job, v| job.parameters.source_cut_absolute = v), "Drop uplift below this; the smaller cut holds [0]"),
    ("ssh_arriv|al", Real("M", |job, v| job.parameters.arrival_height = v), "Arrival height; 0: none; negative: share of peak uplift [0.001]"),
    ("ssh_zero", Real("M", |job, v| job.parameters.zero_height = v), "Set smaller heights to 0 in every step [1e-5]"),
    ("ssh_clip", Real("M", |job, v| job.parameters.window_height = v), "Crop the outputs to where this was exceeded [1e-4]"),
    ("ssh_tran|sparency", Real("M", |job, v| job.outputs.transparency = v), "Write smaller heights as 9999 in frames [0]"),
    ("poi", Text("FILE", |job, v| job.gauges = Some(v.into())), "Gauges, as lines of: name lon lat [flag], or CSV"),
    ("poi_dt_out", Whole("SEC", |job, v| job.parameters.gauge_interval = v), "Time between gauge samples, 0 for none [30]"),
    ("poi_search_dist", Real("KM", |job, v| job.parameters.gauge_search_distance = v), "Farthest node a gauge may move to [10]"),
    ("poi_min_depth", Real("M", |job, v| job.parameters.gauge_min_depth = v), "Least depth of that node [1]"),
    ("poi_max_depth", Real("M", |job, v| job.parameters.gauge_max_depth = v), "Greatest depth of that node [10000]"),
    ("poi_rep|ort", Switch(|job| job.gauge_report = true), "Write poi_accepted.lst and poi_rejected.lst"),
    ("adjust_ztop", Switch(|job| job.parameters.lower_faults = true), "Lower faults that stick out of the ground to 10 km"),
    ("nolog", Switch(|job| job.no_log = true), "Write no easywave.log"),
    ("verbose", Switch(|job| job.verbose = true), "Say at the end where the time went"),
    ("gpu", Switch(|job| job.insist_on_gpu = true), "Insist on a GPU [KEEL_DEVICE, or else the best device]"),
    ("cpu", Switch(|job| job.insist_on_cpu = true), "Insist on the CPU; KEEL_THREADS sets its threads"),
    ("threads_x", Whole("N", |_, _| {}), "Accepted, and of no effect"),
    ("threads_y", Whole("N", |_, _| {}), "Accepted, and of no effect"),
];

impl Mode {
    pub(super) fn of(words: &[OsString]) -> Self {
        if words.first().is_some_and(|word| word == "ensemble") {
            Self::Ensemble
        } else {
            Self::Single
        }
    }
}

impl Job {
    pub(super) fn parse(words: &[OsString]) -> Result<Self> {
        let mut job = Self { mode: Mode::of(words), progress_interval: 600.0, ..Self::default() };
        let mut seen = [false; FLAGS.len()];
        let mut words = words.iter().skip(usize::from(job.mode == Mode::Ensemble));
        while let Some(word) = words.next() {
            if long_options::apply(&mut job, word, &mut words)? {
                continue;
            }
            let Some(index) = select(word) else {
                // easyWave ignores its own flags with two dashes, but a mistyped option must not pass.
                let long = word.to_str().filter(|word| word.starts_with("--"));
                require!(
                    long.is_none_or(|word| select(word[1..].as_ref()).is_some()),
                    "`{}` is not an option; --help lists them",
                    word.display()
                );
                job.warnings.push(format!("ignored the unknown word `{}`", word.display()));
                continue;
            };
            let (name, action, _) = &FLAGS[index];
            let flag = format!("-{}", name.replace('|', ""));
            require!(
                job.mode == Mode::Single || *name != "source",
                "an ensemble takes a list of sources, with --sources"
            );
            if job.mode == Mode::Ensemble && SINGLE_ONLY.contains(name) {
                job.warnings.push(format!("{flag} has no effect on an ensemble"));
            }
            let value = match action {
                Switch(_) => OsStr::new(""),
                _ => (words.next().filter(|value| !Self::is_flag(value)))
                    .ok_or_else(|| Error::InvalidArgument(format!("{flag} needs a value")))?,
            };
            if std::mem::replace(&mut seen[index], true) {
                job.warnings
                    .push(format!("ignored `{}`, since {flag} was already given", word.display()));
            } else {
                job.apply(&flag, action, value)?;
            }
        }
        let devices = [job.insist_on_gpu, job.insist_on_cpu, job.named_device.is_some()];
        require!(
            devices.into_iter().filter(|is_given| *is_given).count() <= 1,
            "-gpu, -cpu and --device exclude each other"
        );
        Ok(job)
    }

    pub(super) fn is_flag(word: &OsStr) -> bool {
        select(word).is_some() || word.as_encoded_bytes().starts_with(b"--")
    }

    pub(super) fn device(&self) -> Result<DeviceChoice> {
        if let Some(choice) = self.named_device.or(self.insist_on_cpu.then_some(DeviceChoice::Cpu))
        {
            return Ok(choice);
        }
        Ok(match DeviceChoice::from_env()? {
            DeviceChoice::Auto | DeviceChoice::Cpu if self.insist_on_gpu => DeviceChoice::BestGpu,
            choice => choice,
        })
    }

    fn apply(&mut self, flag: &str, action: &Action, value: &OsStr) -> Result<()> {
        let number = || {
            let number =
                value.to_str().and_then(|text| text.parse().ok()).filter(|n: &f64| n.is_finite());
            let number = number.ok_or(Error::InvalidArgument(format!(
                "{flag} needs a number, not `{}`",
                value.display()
            )))?;
            let may_be_negative = ["-ssh_arrival", "-poi_min_depth"].contains(&flag);
            require!(
                number >= 0.0 || may_be_negative,
                "{flag} is {number}, but must not be negative"
            );
            Ok(number)
        };
        match action {
            Switch(set) => set(self),
            Text(_, set) => set(self, value),
            Real(_, set) => set(self, number()?),
            Whole(_, set) => {
                let number = number()?;
                if number.fract() != 0.0 {
                    self.warnings.push(format!(
                        "{flag} takes a whole number, so {number} counts as {}",
                        number.trunc()
                    ));
                }
                set(self, number.trunc());
            }
        }
        Ok(())
    }
}

fn select(word: &OsStr) -> Option<usize> {
    let word = word.as_encoded_bytes().strip_prefix(b"-")?;
    FLAGS.iter().position(|(name, ..)| {
        let start = name.split('|').next().unwrap_or(name);
        word.starts_with(start.as_bytes()) && (start != "poi" || !word.starts_with(b"poi_"))
    })
}

pub(super) fn usage(program: &str, mode: Mode) -> String {
    let (mut text, statuses) = match mode {
        Mode::Single => (
            format!(
                "Simulate a tsunami, with easyWave's command line and files\n\n\
                 Usage: {program} -grid FILE -source FILE -time MIN [options]\n       \
                 {program} ensemble ...   Many sources on one grid; it has its own --help"
            ),
            "",
        ),
        Mode::Ensemble => (
            format!(
                "Simulate many sources on one grid, and map their heights. The same command resumes\n\n\
                 Usage: {program} ensemble -grid FILE --sources FILE -time MIN [options]"
            ),
            "1 if some scenarios failed, ",
        ),
    };
    text += "\n\neasyWave's flags [with their defaults]:\n";
    let applies = |flag: &&Flag| mode == Mode::Single || !SINGLE_ONLY.contains(&flag.0);
    for (name, action, meaning) in FLAGS.iter().filter(applies) {
        let value = match action {
            Switch(_) => "",
            Text(value, _) | Real(value, _) | Whole(value, _) => value,
        };
        _ = writeln!(text, "  {:<22}{meaning}", format!("-{} {value}", name.replace('|', "")));
    }
    format!(
        "{text}\nKeel's own options:\n{}  --help, --version\n\n\
         Exit status: {statuses}255 after an error, and 128 plus the signal if interrupted.",
        long_options::usage(mode)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Job> {
        Job::parse(&line.split_whitespace().map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn words_select_flags_by_their_start() {
        let job = parse(
            "-propagate 0.51 -poi_dt_out 20 -pois p.txt -grid /core/a.grd -lab x -ssh_arriv -0.1",
        )
        .unwrap();
        assert_eq!((job.outputs.frame_interval, job.parameters.gauge_interval), (30.0, 20.0));
        assert_eq!((job.gauges, job.parameters.coriolis), (Some("p.txt".into()), false));
        assert_eq!((job.outputs.label, job.parameters.arrival_height), ("x".into(), -0.1));
        assert!(job.warnings.is_empty());
    }

    #[test]
    fn oddities_are_warned_of() {
        let job = parse("-time 10.7 -time 20 -poi_typo stray").unwrap();
        assert_eq!((job.seconds, job.gauges), (Some(600.0), None));
        let expected = ["10.7 counts as 10", "already given", "`-poi_typo`", "`stray`"];
        assert_eq!(job.warnings.len(), expected.len());
        assert!(job.warnings.iter().zip(expected).all(|(warning, words)| warning.contains(words)));
    }

    #[test]
    fn bad_values_are_errors() {
        for (line, cause) in [
            ("-time", "-time needs a value"),
            ("-grid -time 5", "-grid needs a value"),
            ("-time 1,5", "not `1,5`"),
            ("-step -5", "negative"),
            ("-min_depth nan", "needs a number"),
            ("-cpu -gpu", "exclude"),
            ("-cpu --device cuda:1", "exclude"),
            ("--device gpu0", "not auto, cpu, cuda or cuda:N"),
            ("--kajura", "not an option"),
            ("--plot -time 5", "--plot needs FILE.png"),
            ("--region 1/2/3", "WEST/EAST/SOUTH/NORTH"),
            ("--restart", "only for an ensemble"),
            ("ensemble -source a.flt", "--sources"),
        ] {
            assert!(parse(line).unwrap_err().to_string().contains(cause), "{line}");
        }
    }
}
