//! A report as JSON, and back.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use keel_core::{Error, Result};

use crate::report::FORMAT;
use crate::{Report, Row};

const MAX_DEVICE_NAME: usize = 100;

impl Report {
    /// For programs. [`Self::read`] reads it back.
    pub fn json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report is plain data") + "\n"
    }

    /// Reads what [`Self::json`] wrote.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file =
            BufReader::new(DecodeReaderBytes::new(File::open(path).map_err(Error::io(path))?));
        let invalid = |cause: String| Error::InvalidData(format!("{}: {cause}", path.display()));
        let report: Self = serde_json::from_reader(file).map_err(|error| {
            invalid(format!("this is not the JSON of `keel bandwidth --json`: {error}"))
        })?;
        report.flaw().map_or(Ok(()), |flaw| Err(invalid(flaw))).map(|()| report)
    }

    /// What keeps a report that was read from being shown, or from serving as a baseline.
    fn flaw(&self) -> Option<String> {
        if self.format != FORMAT {
            return Some(format!(
                "it has format {}, but this Keel reads format {FORMAT}",
                self.format
            ));
        }
        self.rows.iter().find_map(|Row { case, peer, gbps, .. }| match (peer, gbps) {
            (Some(peer), _) if peer.len() > MAX_DEVICE_NAME => {
                Some(format!("a peer of {case} is no device"))
            }
            (_, Some(gbps)) if *gbps <= 0.0 => {
                Some(format!("a rate of {case} is {gbps}, which is not positive"))
            }
            _ => None,
        })
    }
}
