//! Finite-fault models as USGS and SRCMOD publish them: .param and .fsp.
//!
//! Both have comment lines that hold `key = value` pairs and the names of columns, and then a row
//! for each subfault of a segment.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use keel_core::{Error, Result};

use super::{Fault, ReferencePoint};
use crate::{require_data, text, within};

/// SRCMOD's mark for an unknown value.
const UNKNOWN: f64 = 999.0;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Param,
    Fsp,
}

#[derive(Default)]
struct Segment {
    /// What the comments before its rows say, in lower case. The last mention wins.
    values: BTreeMap<String, f64>,
    /// A .param file's outline of the segment, as longitude, latitude and depth.
    corners: Vec<[f64; 3]>,
    faults: Vec<Fault>,
}

struct Reader {
    format: Format,
    columns: Vec<String>,
    reference: ReferencePoint,
    segment: Segment,
    faults: Vec<Fault>,
    segments: usize,
}

/// `None` if the text is in neither format.
pub(super) fn parse(bytes: &[u8]) -> Result<Option<Vec<Fault>>> {
    let lines = || text::lines(bytes).map(|(number, line)| (number, line.trim()));
    let format = lines().take(200).find_map(|(_, line)| match line.first()? {
        b'#' => line.contains_str("Fault_segment").then_some(Format::Param),
        b'%' => ["FINITE-SOURCE", "SOURCE MODEL PARAMETERS"]
            .iter()
            .any(|mark| line.contains_str(mark))
            .then_some(Format::Fsp),
        _ => None,
    });
    let Some(format) = format else { return Ok(None) };
    let reference =
        if format == Format::Fsp { ReferencePoint::MidTop } else { ReferencePoint::Centre };
    let mut reader = Reader {
        format,
        columns: Vec::new(),
        reference,
        segment: Segment::default(),
        faults: Vec::new(),
        segments: 0,
    };
    for (number, line) in lines() {
        match line {
            [] => Ok(()),
            [b'#' | b'%', comment @ ..] => reader.comment(&text::plain(comment).to_lowercase()),
            row => reader.row(row, number),
        }
        .map_err(within(format_args!("line {number}")))?;
    }
    reader.end_segment()?;
    require_data!(
        reader.segments > 0,
        "the file holds no subfaults under a line that names the columns"
    );
    let promised = ["fault_segments", "nsg"].iter().find_map(|key| reader.segment.values.get(*key));
    if let Some(promised) = promised.filter(|promised| **promised > reader.segments as f64) {
        return Err(Error::InvalidData(format!(
            "the file promises {promised} segments, but holds {}",
            reader.segments
        )));
    }
    require_data!(!reader.faults.is_empty(), "no subfault slips");
    Ok(Some(reader.faults))
}

impl Reader {
    fn comment(&mut self, comment: &str) -> Result<()> {
        let words: Vec<_> = comment
            .split(|letter: char| letter.is_whitespace() || letter == ',')
            .map(|word| word.trim_end_matches('.'))
            .filter(|word| !word.is_empty())
            .collect();
        if let ["lat", "lon", ..] | ["lon", "lat", ..] = words[..] {
            self.columns = words.into_iter().map(String::from).collect();
            return Ok(());
        }
        if comment.contains("coordinates are given for") {
            self.reference = if comment.contains("top") {
                ReferencePoint::MidTop
            } else {
                ReferencePoint::Centre
            };
        }
        if comment.contains('=') {
            self.end_segment()?;
        }
        let parts: Vec<_> = comment.split('=').collect();
        for pair in parts.windows(2) {
            let key = pair[0].split_whitespace().next_back().unwrap_or_default();
            let value = pair[1].split_whitespace().next().unwrap_or_default();
            if let Ok(value) = value.trim_end_matches(|c: char| !c.is_ascii_digit()).parse() {
                let key = match key {
                    "strk" => "strike",
                    "dy" => "dz",
                    other => other,
                };
                self.segment.values.insert(key.into(), value);
            }
        }
        Ok(())
    }

    fn row(&mut self, row: &[u8], line: usize) -> Result<()> {
        // Titles, and the tables that some headers have without a comment mark.
        if self.columns.is_empty() {
            return Ok(());
        }
        let words: Vec<_> = row.fields_with(|c| c.is_whitespace() || c == ',').collect();
        let (found, named) = (words.len(), self.columns.len());
        // Columns of time windows may follow unnamed, but decimal commas must not pass for them.
        require_data!(
            found == named || (found > named && !row.contains(&b',')),
            "{found} values stand under {named} column names"
        );
        let column = |name: &str| {
            let index = self.columns.iter().position(|column| column == name);
            index.map(|index| text::number(words[index], name)).transpose()
        };
        let header =
            |key: &str| self.segment.values.get(key).copied().filter(|value| *value != UNKNOWN);
        let missing =
            |name: &str| Error::InvalidData(format!("the subfault's {name} is not given"));
        let either = |name: &str| column(name)?.or(header(name)).ok_or_else(|| missing(name));
        let (lon, lat) = (either("lon")?, either("lat")?);
        let depth = column("z")?.or(column("depth")?).ok_or_else(|| missing("depth"))?;
        let Some(slip) = column("slip")? else {
            self.segment.corners.push([lon, lat, depth]);
            return Ok(());
        };
        let time = |names: &[&str]| -> Result<f64> {
            names
                .iter()
                .map(|name| {
                    Ok(column(name)?.filter(|time| (0.0..UNKNOWN).contains(time)).unwrap_or(0.0))
                })
                .sum()
        };
        // Negative slip is slip the other way.
        let rake = either("rake")? + if slip < 0.0 { 180.0 } else { 0.0 };
        let fault = Fault {
            reference: self.reference,
            length: Some(header("dx").ok_or_else(|| missing("length Dx"))?),
            width: Some(header("dz").ok_or_else(|| missing("width"))?),
            slip: Some(slip.abs() / if self.format == Format::Param { 100.0 } else { 1.0 }),
            // Rounded depths leave the top row of many models a little above the ground.
            adjust_depth: true,
            rupture_time: time(&["t_rup", "trup"])?,
            rise_time: time(&["t_ris", "t_rise", "t_fal", "rise"])?,
            line: Some(line),
            ..Fault::new(lon, lat, depth, Some(either("strike")?), either("dip")?, rake)
        };
        self.segment.faults.push(fault);
        Ok(())
    }

    fn end_segment(&mut self) -> Result<()> {
        let Segment { values, corners, faults } = &mut self.segment;
        if faults.is_empty() {
            return Ok(());
        }
        self.segments += 1;
        let product = |a: &str, b: &str| Some(values.get(a)? * values.get(b)?);
        let promised = values
            .get("nsbfs")
            .copied()
            .or(product("nx(along-strike)", "ny(downdip)"))
            .or(product("nx", "nz"));
        if let Some(promised) = promised.filter(|promised| *promised > faults.len() as f64) {
            let (segment, held) = (self.segments, faults.len());
            return Err(Error::InvalidData(format!(
                "segment {segment} promises {promised} subfaults, but holds {held}"
            )));
        }
        if corners.len() >= 4 {
            centre_on(&corners[..4], faults);
        }
        corners.clear();
        self.faults.extend(faults.drain(..).filter(|fault| fault.slip != Some(0.0)));
        Ok(())
    }
}

/// Some .param files give each subfault's centre and others a point near its corner, and none
/// says which. Centres have the same mean as the segment's outline.
fn centre_on(corners: &[[f64; 3]], faults: &mut [Fault]) {
    let origin = corners[0][0];
    let mean = |points: &[[f64; 3]]| {
        let relative =
            |[lon, lat, depth]: [f64; 3]| [(lon - origin + 180.0).rem_euclid(360.0), lat, depth];
        [0, 1, 2].map(|axis| {
            points.iter().map(|point| relative(*point)[axis]).sum::<f64>() / points.len() as f64
        })
    };
    let points: Vec<_> = faults.iter().map(|fault| [fault.lon, fault.lat, fault.depth]).collect();
    let (wanted, found) = (mean(corners), mean(&points));
    let [east, north, down] = [0, 1, 2].map(|axis| wanted[axis] - found[axis]);
    let kilometres = 111.2 * (east * found[1].to_radians().cos()).hypot(north);
    // An outline farther off than one subfault says nothing about the convention.
    if faults[0]
        .length
        .zip(faults[0].width)
        .is_some_and(|(length, width)| kilometres.hypot(down) < length.hypot(width))
    {
        for fault in faults {
            (fault.lon, fault.lat, fault.depth) =
                (fault.lon + east, fault.lat + north, fault.depth + down);
        }
    }
}
