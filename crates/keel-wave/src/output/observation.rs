//! Measured heights, to draw over a gauge's series.

use std::path::Path;

use bstr::BString;
use keel_core::Result;

use crate::table::{Column, Table};
use crate::text::{self, Record};
use crate::{require_data, within};

const COLUMNS: [Column; 2] = [
    Column::required(&["seconds", "time", "times"]),
    Column::required(&["height", "heightm", "metres", "meters"]),
];

/// What was measured at a gauge.
#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    /// The gauge's name.
    pub gauge: BString,
    /// Seconds since the earthquake, and metres without the tide; in any order.
    pub samples: Vec<(f64, f64)>,
}

impl Observation {
    /// Reads two columns, seconds and metres, which may follow a header. A height that is empty
    /// or NaN is a gap in the record.
    pub fn read(gauge: impl Into<BString>, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let samples = text::read_all(text::open(path)?, path).and_then(|bytes| parse(&bytes));
        Ok(Self { gauge: gauge.into(), samples: samples.map_err(within(path.display()))? })
    }
}

fn parse(bytes: &[u8]) -> Result<Vec<(f64, f64)>> {
    let mut samples = Vec::new();
    if let Some(table) = Table::find(bytes, &COLUMNS)? {
        for row in &table.rows {
            let [time, height] = &row.fields;
            let sample = row
                .check()
                .and_then(|()| sample(time, height, |word, meaning| table.number(word, meaning)));
            samples.extend(sample.map_err(within(format_args!("line {}", row.line)))?);
        }
    } else {
        let records = text::records(bytes).map(Record::split_at_commas);
        let is_header = |record: &Record<'_>| {
            !record.words.first().is_some_and(|word| {
                text::plain(word).starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
            })
        };
        for record in records.skip_while(is_header) {
            let read = || {
                require_data!(record.words.len() == 2, "expected two columns, seconds and metres");
                sample(record.words[0], record.words[1], text::number)
            };
            samples.extend(read().map_err(within(format_args!("line {}", record.line)))?);
        }
    }
    require_data!(!samples.is_empty(), "the file holds no observations");
    Ok(samples)
}

fn sample(
    time: &[u8],
    height: &[u8],
    number: impl Fn(&[u8], &str) -> Result<f64>,
) -> Result<Option<(f64, f64)>> {
    let time = number(time, "the time")?;
    let is_gap = height.is_empty() || height.eq_ignore_ascii_case(b"nan");
    (!is_gap).then(|| Ok((time, number(height, "the height")?))).transpose()
}

#[cfg(test)]
mod tests {
    #[test]
    fn gaps_are_left_out() {
        for text in ["time,height\n0,1\n5,\n7,NaN\n9,-2", "0 1\n7 nan\n9 -2"] {
            assert_eq!(super::parse(text.as_bytes()).unwrap(), [(0.0, 1.0), (9.0, -2.0)]);
        }
    }
}
