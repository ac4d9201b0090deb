//! A report as text.

use std::fmt::Write;

use crate::report::peak;
use crate::{Case, Report, Row};

/// Such as `64 MiB`, in the largest unit that divides it.
pub fn size_text(bytes: usize) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let (shift, unit) =
        units.into_iter().find(|(shift, _)| bytes.trailing_zeros() >= *shift).unwrap_or((0, "B"));
    format!("{} {unit}", bytes >> shift)
}

impl Report {
    /// For people: the hardware, rates by size, each case's best, and the notes.
    pub fn table(&self) -> String {
        let mut text = self.heading();
        let rates: Vec<_> = self
            .series()
            .filter(|rows| !rows[0].case.is_latency() && peak(*rows).is_some())
            .collect();
        let width = self.rows.iter().map(|row| row.label().len()).max().unwrap_or(0).max(4);
        if let Some(first) = rates.first() {
            _ = write!(
                text,
                "\nMedian GB/s (10^9 bytes a second) of {} samples\n{:width$}",
                self.repeats, "case"
            );
            first.iter().for_each(|row| _ = write!(text, " {:>7}", size_text(row.bytes)));
            for rows in &rates {
                _ = write!(text, "\n{:width$}", rows[0].label());
                rows.iter().for_each(|row| {
                    _ = write!(
                        text,
                        " {:>7}",
                        row.gbps.map_or("-".into(), |gbps| format!("{gbps:.1}"))
                    )
                });
            }
            text.push('\n');
        }
        text.push_str("\nBest of each case, with the range of its samples; all bytes verified\n");
        for rows in self.series() {
            let skipped = rows.iter().find_map(|row| Some((row.bytes, row.skipped.as_ref()?)));
            let summary = match (peak(rows), skipped) {
                (None, skipped) => format!("skipped: {}", skipped.map_or("", |(_, reason)| reason)),
                (Some((row, _)), None) => best(row),
                (Some((row, _)), Some((bytes, reason))) => {
                    format!("{}; skipped from {} on: {reason}", best(row), size_text(bytes))
                }
            };
            _ = writeln!(text, "{:width$} {summary}", rows[0].label());
        }
        self.notes.iter().for_each(|note| _ = write!(text, "\nNote: {note}.\n"));
        text
    }

    /// A header, and a line for each row.
    pub fn csv(&self) -> String {
        let mut text = String::from(
            "case,peer,bytes,gbps,min_gbps,max_gbps,microseconds,link_share,skipped\n",
        );
        for row in &self.rows {
            let figures = [row.gbps, row.min_gbps, row.max_gbps, row.microseconds, row.link_share];
            let figures = figures
                .map(|figure| figure.map(|value| (value as f32).to_string()).unwrap_or_default())
                .join(",");
            let reason =
                row.skipped.as_ref().map(|reason| format!("\"{}\"", reason.replace('"', "\"\"")));
            let peer = row.peer.as_deref().unwrap_or_default();
            _ = writeln!(
                text,
                "{},{peer},{},{figures},{}",
                row.case,
                row.bytes,
                reason.unwrap_or_default()
            );
        }
        text
    }

    /// The tables of ATMI's pcie_bw example, in MiB and MiB/s: one for the pinned copies each way,
    /// and one for both at once. Without a GPU, the host's rates stand in.
    pub fn atmi_table(&self) -> String {
        let stand_in = |case| if self.hardware.gpu.is_some() { case } else { Case::Host };
        let rows = |case| self.rows.iter().filter(move |row| row.case == stand_in(case));
        let cell = |row: &Row| {
            row.gbps.map_or("-".into(), |gbps| format!("{:.0}", gbps * 1e9 / f64::from(1 << 20)))
        };
        let size = |row: &Row| row.bytes as f64 / f64::from(1 << 20);
        let mut text = String::new();
        for (index, (up, down)) in
            rows(Case::UploadPinned).zip(rows(Case::DownloadPinned)).enumerate()
        {
            text += if index == 0 { "Size (MB)\tH2D BW(MBps)\tD2H BW(MBps)\n" } else { "" };
            _ = writeln!(text, "{}\t\t{}\t\t{}", size(up), cell(up), cell(down));
        }
        for (index, both) in self.rows.iter().filter(|row| row.case == Case::BothPinned).enumerate()
        {
            text += if index == 0 { "Size (MB)\tBi-dir BW(MBps)\n" } else { "" };
            _ = writeln!(text, "{}\t\t{}", size(both), cell(both));
        }
        text
    }

    fn heading(&self) -> String {
        let hardware = &self.hardware;
        let mut text = format!("Host    {}, {} threads\n", hardware.cpu, hardware.threads);
        if let Some(gpu) = &hardware.gpu {
            _ = writeln!(
                text,
                "GPU     {}: {gpu} at {}",
                hardware.device,
                hardware.pci_address.as_deref().unwrap_or_default()
            );
            _ = match &hardware.link {
                Some(link) => writeln!(
                    text,
                    "Link    {}, {:.1} GB/s each way in theory",
                    link.current, link.theoretical_gbps
                ),
                None => writeln!(text, "Link    unknown"),
            };
        }
        text
    }
}

fn best(row: &Row) -> String {
    let [gbps, low, high, microseconds] =
        [row.gbps, row.min_gbps, row.max_gbps, row.microseconds].map(Option::unwrap_or_default);
    if row.case.is_latency() {
        let at = |rate: f64| microseconds * gbps / rate;
        return format!("{microseconds:8.2} us   ({:.2} to {:.2})", at(high), at(low));
    }
    let share = row.link_share.map(|share| format!(", {:.0} % of the link", 100.0 * share));
    format!(
        "{gbps:8.2} GB/s ({low:.2} to {high:.2}) at {}{}",
        size_text(row.bytes),
        share.unwrap_or_default()
    )
}
