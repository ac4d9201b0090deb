//! Files of the sea's height against time: forcing at an edge, or what was observed at a gauge.

use std::ops::Range;
use std::path::Path;

use bstr::ByteSlice;
use keel_core::Result;
use keel_geo::table::{self, Column, Measure, Row, Table};
use keel_geo::text::{self, Record};
use keel_geo::{require_data, within};

use super::gaps::{Reading, without_gaps};

const COLUMNS: [Column; 2] = [
    Column::required(&["time", "t", "seconds", "minutes", "minute", "hours", "elapsed"])
        .measuring(Measure::Time),
    Column::required(&[
        "height",
        "eta",
        "level",
        "waterlevel",
        "sealevel",
        "surface",
        "elevation",
        "amplitude",
        "metres",
        "meters",
    ])
    .measuring(Measure::Length),
];

/// A spreadsheet counts days from 1900, and saves those numbers for cells without a date's format.
/// These are the years 1927 to 2119.
const SPREADSHEET_DAYS: Range<f64> = 10_000.0..80_000.0;
/// No series in seconds that starts so late is so short.
const MOST_DAYS: f64 = 400.0;

/// Seconds and metres, in the file's order, without the gaps.
pub(crate) fn read_series(path: &Path) -> Result<Vec<(f64, f64)>> {
    let samples = text::read_all(text::open(path)?, path).and_then(|bytes| parse(&bytes));
    samples.map_err(within(path.display()))
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Vec<(f64, f64)>> {
    let mut samples = Vec::new();
    if let Some(table) = Table::find(bytes, &COLUMNS)? {
        for row in &table.rows {
            samples.push(from_row(&table, row).map_err(within(format_args!("line {}", row.line)))?);
        }
    } else {
        table::refuse_unknown_headings(bytes, &COLUMNS)?;
        let is_title = |record: &Record<'_>| {
            !text::plain(record.words[0])
                .starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
        };
        for record in text::records(bytes).filter_map(Record::uncommented).skip_while(is_title) {
            let line = record.line;
            samples.push(from_record(record).map_err(within(format_args!("line {line}")))?);
        }
    }
    let samples = without_gaps(&samples);
    require_data!(!samples.is_empty(), "the file holds no observations");
    let first = samples[0].0;
    let could_be_a_day = |(time, _): &(f64, f64)| {
        SPREADSHEET_DAYS.contains(time) && (time - first).abs() < MOST_DAYS
    };
    require_data!(
        samples.len() == 1 || !samples.iter().all(could_be_a_day),
        "its times, such as {first}, look like a spreadsheet's numbers of days and not like seconds; \
         save them as dates such as 2011-03-11 05:46:24, or as seconds since the earthquake"
    );
    Ok(samples)
}

fn from_row(table: &Table<2>, row: &Row<2>) -> Result<(f64, Reading)> {
    row.check()?;
    let time = table.value(row, 0, "the time")?;
    Ok((time, Reading::new(&row.fields[1], || table.value(row, 1, "the height"))?))
}

fn from_record(record: Record<'_>) -> Result<(f64, Reading)> {
    // Alone on its line, `60,2` can only be two numbers.
    let words = match record.words[..] {
        [pair] => pair.split_str(",").collect(),
        _ => record.split_at_commas().words,
    };
    require_data!(words.len() == 2, "expected two columns, seconds and metres");
    let time = text::number(words[0], "the time")?;
    Ok((time, Reading::new(words[1], || text::number(words[1], "the height"))?))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_tide_that_passes_through_a_gap_mark_keeps_that_height() {
        let millimetres = |heights: &[i32]| -> Vec<i32> {
            let rows = heights.iter().enumerate().map(|(nth, it)| format!("{nth},{it}\n"));
            let text = format!("time,height (mm)\n{}", rows.collect::<String>());
            parse(text.as_bytes()).unwrap().iter().map(|it| (1e3 * it.1).round() as i32).collect()
        };
        for real in [[-900, -950, -999, -1040, -1090], [-500, -850, -999, -800, -400]] {
            assert_eq!(millimetres(&real), real);
        }
        assert_eq!(millimetres(&[-1200, 300, 340, -999, 410, 450]), [-1200, 300, 340, 410, 450]);
        assert_eq!(millimetres(&[-950, -999, -999, -999, -1040]), [-950, -1040]);
    }

    #[test]
    fn a_point_that_may_group_thousands_is_refused() {
        for rows in ["0;-900\n5;-1.040", "0;12,5\n5;1.040", "0,5;7\n5;1.040"] {
            let error = parse(format!("time;height (mm)\n{rows}").as_bytes()).unwrap_err();
            assert!(error.to_string().contains("line 3: the point in"), "{error}");
        }
        for (rows, mark) in [("0\t-900\n5\t-1.040", "point"), ("0\t12.5\n5\t1,040", "comma")] {
            let error = parse(format!("time\theight (mm)\n{rows}").as_bytes()).unwrap_err();
            assert!(error.to_string().contains(&format!("line 3: the {mark} in")), "{error}");
        }
        for rows in ["0;2\n5;1.040", "0;-999\n5;1.040", "0;120\n1;0.125\n5;1.040"] {
            let samples = parse(format!("time;height\n{rows}").as_bytes()).unwrap();
            assert_eq!(samples.last(), Some(&(5.0, 1.04)));
        }
    }

    #[test]
    fn a_failed_formula_is_no_comment() {
        for text in ["time,height\n0,1\n#DIV/0!,2\n9,1", "0 1\n5 2\n7 #REF!\n9 1"] {
            let error = parse(text.as_bytes()).unwrap_err().to_string();
            assert!(error.contains("line 3") && error.contains("not a number"), "{error}");
        }
    }

    #[test]
    fn gaps_are_left_out_and_units_are_obeyed() {
        for text in [
            "time,height\n0,1\n5,\n7,NaN\n90,-2",
            "0 1\n# a remark\n7 nan\n90 -2",
            "0,1\n90,-2",
            "0 1\n7 #N/A\n90 -2",
            "0 1\n30 9999.000\n45 MM\n60 -999\n90 -2",
            "time,height\nmin,cm\n0,100\n1,-9999\n1.5,-200",
            "time (min),height (cm)\n0,100\n1.5,-200",
            "Minutes\teta_mm\n0\t1000\n1,5\t-2000",
        ] {
            assert_eq!(parse(text.as_bytes()).unwrap(), [(0.0, 1.0), (90.0, -2.0)], "{text}");
        }
        for text in ["Stunden,Pegel\n0,1.5", "time (fortnights),height\n0,1.5"] {
            assert!(
                parse(text.as_bytes()).unwrap_err().to_string().contains("not known"),
                "{text}"
            );
        }
    }
}
