//! Checks for a node's health. Each returns its complaints, none meaning that it passed.

use crate::report::peak;
use crate::{Case, Report, Row};

impl Report {
    /// Each of `cases` must reach `gbps` at its best size. No cases means the pinned copies in
    /// both directions, or without a GPU the host's.
    pub fn below(&self, gbps: f64, cases: &[Case]) -> Vec<String> {
        let usual: &[Case] = if self.hardware.gpu.is_some() {
            &[Case::UploadPinned, Case::DownloadPinned]
        } else {
            &[Case::Host]
        };
        let cases = if cases.is_empty() { usual } else { cases };
        let judged: Vec<_> = self
            .series()
            .filter(|rows| cases.contains(&rows[0].case) && !rows[0].case.is_latency())
            .collect();
        let complaints = judged.iter().filter_map(|rows| match peak(*rows) {
            Some((_, best)) if best >= gbps => None,
            Some((row, best)) => {
                Some(format!("{} reaches {best:.2} GB/s, less than {gbps}", row.label()))
            }
            None => Some(not_measured(&rows[0])),
        });
        complaints.chain(judged.is_empty().then(|| "no rate was measured".into())).collect()
    }

    /// Each case's best rate, over the sizes that both have, must be within `tolerance` (a share)
    /// of the baseline's. Latencies are too noisy to judge.
    pub fn behind(&self, baseline: &Self, tolerance: f64) -> Vec<String> {
        let (mut complaints, mut compared) = (Vec::new(), false);
        for rows in self.series().filter(|rows| !rows[0].case.is_latency()) {
            let same = |a: &Row, b: &Row| {
                (a.case, &a.peer, a.bytes) == (b.case, &b.peer, b.bytes) && b.gbps.is_some()
            };
            let pairs = || {
                rows.iter()
                    .filter_map(|row| Some((row, baseline.rows.iter().find(|old| same(row, old))?)))
            };
            let Some((_, before)) = peak(pairs().map(|(_, old)| old)) else { continue };
            compared = true;
            match peak(pairs().map(|(row, _)| row)) {
                Some((_, now)) if now >= before * (1.0 - tolerance) => {}
                Some((row, now)) => complaints.push(format!(
                    "{} reaches {now:.2} GB/s, {:.0} % below the baseline's {before:.2}",
                    row.label(),
                    100.0 * (1.0 - now / before)
                )),
                None => complaints.push(not_measured(&rows[0])),
            }
        }
        // A peer that has vanished leaves no row to compare.
        let has = |test: &dyn Fn(&Row) -> bool| self.rows.iter().any(test);
        let lost = baseline.series().map(|rows| &rows[0]).filter(|old| {
            old.peer.is_some()
                && has(&|row| row.case == old.case)
                && !has(&|row| (row.case, &row.peer) == (old.case, &old.peer))
        });
        complaints.extend(
            lost.map(|old| format!("{} is in the baseline, but that GPU is missing", old.label())),
        );
        if !compared {
            complaints.push("no case and size was measured both here and in the baseline".into());
        }
        complaints
    }
}

fn not_measured(row: &Row) -> String {
    format!("{} was skipped: {}", row.label(), row.skipped.as_deref().unwrap_or_default())
}
