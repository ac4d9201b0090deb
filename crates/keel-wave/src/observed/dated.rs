//! Files of heights against dates: NDBC's DART files, and tables from tide gauges.

use bstr::{BString, ByteSlice};
use keel_core::Result;
use keel_geo::table::{Column, Measure, Row, Table};
use keel_geo::text::{self, Record};
use keel_geo::utc::{DateStyle, starts_with_date};
use keel_geo::{Utc, bad_data, require_data, within};

use crate::domain::{Reading, without_gaps};

const HEIGHT: Column = Column::required(&[
    "height",
    "eta",
    "level",
    "waterlevel",
    "sealevel",
    "verified",
    "observed",
    "preliminary",
    "surface",
    "elevation",
    "amplitude",
    "prs",
    "rad",
    "wl",
    "slevel",
    "value",
])
.measuring(Measure::Length);
const DATE: Column = Column::optional(&["date", "dateutc", "dategmt"]);
const TIME: Column = Column::optional(&[
    "datetime",
    "datetimeutc",
    "datetimegmt",
    "timestamp",
    "timeutc",
    "timegmt",
    "utc",
    "gmt",
    "time",
    "t",
]);
/// For a line's words and its sample, for each byte of it.
const PARSED_BYTES: usize = 16;

type Sample = (Utc, Reading);

/// At least one time and height in metres, in the file's order. `None` if its times are no dates.
pub(super) fn parse(bytes: &[u8]) -> Result<Option<Vec<(Utc, f64)>>> {
    keel_geo::check_room(bytes.len() * PARSED_BYTES, "the observations")?;
    let samples = match dart(bytes)? {
        Some(samples) => Some(samples),
        None => match Table::find(bytes, &[DATE, TIME, HEIGHT])? {
            Some(table) => headed(&table)?,
            None => unheaded(bytes)?,
        },
    };
    let samples = samples.as_deref().map(without_gaps);
    require_data!(
        samples.as_ref().is_none_or(|samples| !samples.is_empty()),
        "the file holds no observations"
    );
    Ok(samples)
}

/// Lines of year, month, day, hour, minute, second, the kind of sample and the water column's height.
fn dart(bytes: &[u8]) -> Result<Option<Vec<Sample>>> {
    let records =
        || text::records(bytes).filter_map(Record::uncommented).map(Record::split_at_commas);
    let whole = |word: &[u8]| word.to_str().ok()?.parse::<u32>().ok();
    let is_title =
        |record: &Record<'_>| record.words.first().is_none_or(|word| whole(word).is_none());
    let is_darts = |record: Record<'_>| {
        let numbers: Vec<_> = record.words.iter().map(|word| whole(word)).collect();
        matches!(
            numbers[..],
            [
                Some(1900..=2999),
                Some(1..=12),
                Some(1..=31),
                Some(_),
                Some(_),
                Some(_),
                Some(1..=3),
                _
            ]
        )
    };
    if !records().take(20).find(|record| !is_title(record)).is_some_and(is_darts) {
        return Ok(None);
    }
    let sample = |record: &Record<'_>| {
        let clock: Option<Vec<u32>> = record.words.iter().take(6).map(|word| whole(word)).collect();
        let (Some(&[year, month, day, hour, minute, second]), &[_, height]) =
            (clock.as_deref(), record.words.get(6..).unwrap_or_default())
        else {
            return Err(bad_data("expected NDBC's columns YY MM DD hh mm ss T HEIGHT"));
        };
        let time = Utc::new([year, month, day, hour, minute], second.into())?;
        Ok((time, Reading::new(height, || text::number(height, "the height"))?))
    };
    let samples = records()
        .skip_while(is_title)
        .map(|record| sample(&record).map_err(within(format_args!("line {}", record.line))));
    samples.collect::<Result<_>>().map(Some)
}

fn headed(table: &Table<3>) -> Result<Option<Vec<Sample>>> {
    let written = |Row { fields: [date, time, _], .. }: &Row<3>| -> BString {
        if starts_with_date(time) {
            time.clone()
        } else {
            bstr::join(" ", [date, time]).trim().into()
        }
    };
    let times: Vec<_> = table.rows.iter().map(written).collect();
    if !times.first().is_some_and(|first| starts_with_date(first) || table.heading(0).is_some()) {
        return Ok(None);
    }
    let mut headings = [0, 1].into_iter().filter_map(|column| table.heading(column));
    let style = headings.try_fold(DateStyle::default(), |style, heading| style.under(heading))?;
    let style = style.shown_by(times.iter().map(|time| &time[..]));
    let sample = |row: &Row<3>, time: &[u8]| {
        row.check()?;
        let time = Utc::parse(time, style)?;
        Ok((time, Reading::new(&row.fields[2], || table.value(row, 2, "the height"))?))
    };
    let samples =
        table.rows.iter().zip(&times).map(|(row, time)| {
            sample(row, time).map_err(within(format_args!("line {}", row.line)))
        });
    samples.collect::<Result<_>>().map(Some)
}

/// Lines of a date, a time and metres.
fn unheaded(bytes: &[u8]) -> Result<Option<Vec<Sample>>> {
    let lines = || {
        let lines = text::lines(bytes).map(|(number, line)| (number, line.trim()));
        lines.filter(|(_, line)| !line.is_empty() && !text::is_comment(line))
    };
    let Some(titles) = lines().take(20).position(|(_, line)| starts_with_date(line)) else {
        return Ok(None);
    };
    if let Some((number, line)) = lines().take(titles).last() {
        return Err(bad_data(format!(
            "line {number}: the headings `{}` are not known; call the columns `time (UTC)` and `height (m)`. If the line is a title, start it with #",
            text::excerpt(line)
        )));
    }
    let style = DateStyle::default().shown_by(lines().map(|(_, line)| line));
    let sample = |line: &[u8]| {
        // After a semicolon or a tab, a comma can only be a decimal one.
        let end = line.rfind_byteset(b";\t").or_else(|| line.rfind_byteset(b", ")).unwrap_or(0);
        let (time, height) =
            (line[..end].replace(";", " "), line[end + 1..].trim().replace(",", "."));
        let time = Utc::parse(time.trim_end_with(|letter| ", \t".contains(letter)), style)?;
        Ok((time, Reading::new(&height, || text::number(&height, "the height"))?))
    };
    let samples =
        lines().map(|(number, line)| sample(line).map_err(within(format_args!("line {number}"))));
    samples.collect::<Result<_>>().map(Some)
}
