//! Gauges: reading them, and moving each to a node in suitable water.

use std::path::Path;

use bstr::BString;
use keel_core::{Error, Result};

use crate::sea::Sea;
use crate::table::{Column, Table};
use crate::text::{self, Record};
use crate::{EARTH_RADIUS, Geometry, Parameters, grid, require_data, within};

/// What a CSV file may call the name, longitude, latitude and Green's-law flag.
const COLUMNS: [Column; 4] = [
    Column::optional(&[
        "name",
        "stationname",
        "gaugename",
        "sitename",
        "station",
        "gauge",
        "site",
        "id",
        "stationid",
        "gaugeid",
        "code",
        "label",
    ]),
    Column::required(&["longitude", "lon", "long", "lng", "x"]),
    Column::required(&["latitude", "lat", "y"]),
    Column::optional(&["greenslaw"]),
];

/// Where a gauge is wanted.
#[derive(Clone, Debug, PartialEq)]
pub struct GaugeSite {
    /// Bytes, so that names in any encoding reach the output files unchanged.
    pub name: BString,
    /// Degrees east.
    pub lon: f64,
    /// Degrees north.
    pub lat: f64,
    /// Whether to scale heights to 1 m of depth by Green's law, as easyWave does by default.
    pub greens_law: bool,
}

/// A gauge on its node.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Gauge {
    /// Where it was wanted.
    pub site: GaugeSite,
    /// The node's column.
    pub i: usize,
    /// The node's row.
    pub j: usize,
    /// The node's depth in metres.
    pub depth: f32,
    /// Kilometres from the site to the node.
    pub distance: f64,
    /// What its heights are multiplied by: the fourth root of the depth, or 1.
    pub factor: f32,
}

/// A gauge that was left out.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RejectedGauge {
    /// Its name.
    pub name: BString,
    /// Its line in the gauge file, as it was read.
    pub record: BString,
    /// Why it was left out.
    pub reason: String,
}

/// The gauges of a model.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GaugeList {
    /// In the order given.
    pub accepted: Vec<Gauge>,
    /// In the order given.
    pub rejected: Vec<RejectedGauge>,
    /// Whether any were given by position rather than by node index.
    pub(crate) any_by_position: bool,
}

impl GaugeList {
    pub(crate) fn add_site(&mut self, site: GaugeSite, sea: &Sea, parameters: &Parameters) {
        let mut record = site.name.clone();
        record.extend(format!(" {} {} {}", site.lon, site.lat, u8::from(site.greens_law)).bytes());
        self.any_by_position = true;
        self.add(site.name.clone(), record, snap(site, sea, parameters));
    }

    /// Returns warnings.
    pub(crate) fn add_file(
        &mut self,
        path: &Path,
        sea: &Sea,
        parameters: &Parameters,
    ) -> Result<Vec<String>> {
        let bytes = text::read_all(text::open(path)?, path)?;
        if let Some(table) = Table::find(&bytes, &COLUMNS)? {
            return self.add_table(&table, sea, parameters).map(|()| Vec::new());
        }
        let mut records = text::records(&bytes).map(with_commas_if_needed).peekable();
        let first = records.peek().ok_or(Error::InvalidData("the file holds no gauges".into()))?;
        // A title of two words must not turn the whole file into one of indices.
        let by_index = first.words.len() == 2
            && text::number(first.words[1], "").is_ok()
            && text::records(&bytes)
                .map(with_commas_if_needed)
                .nth(1)
                .is_none_or(|second| second.words.len() < 3);
        self.any_by_position |= !by_index;
        let mut warnings = Vec::new();
        for record in records {
            let line = format!("line {}", record.line);
            let gauge = match by_index {
                true => match parse_index(&record) {
                    Ok(index) => Ok(at_index(&record, index, sea).map_err(within(&line))?),
                    Err(error) => Err(error),
                },
                false => parse_site(&record).and_then(|(site, ignored)| {
                    warnings.extend(
                        ignored.map(|word| format!("{}: {line}: ignored `{word}`", path.display())),
                    );
                    snap(site, sea, parameters)
                }),
            };
            self.add(record.words[0].into(), record.text.into(), gauge.map_err(within(line)));
        }
        Ok(warnings)
    }

    fn add_table(&mut self, table: &Table<4>, sea: &Sea, parameters: &Parameters) -> Result<()> {
        require_data!(!table.rows.is_empty(), "the file holds no gauges");
        self.any_by_position = true;
        for (number, row) in (1..).zip(&table.rows) {
            let [name, lon, lat, flag] = &row.fields;
            let name = if name.is_empty() { format!("gauge{number}").into() } else { name.clone() };
            let place = || {
                row.check()?;
                let greens_law = !flag.is_empty() && table.number(flag, "greens_law")? != 0.0;
                let (lon, lat) =
                    (table.number(lon, "the longitude")?, table.number(lat, "the latitude")?);
                snap(GaugeSite { name: name.clone(), lon, lat, greens_law }, sea, parameters)
            };
            let gauge = place().map_err(within(format_args!("line {}", row.line)));
            self.add(name, row.text.clone(), gauge);
        }
        Ok(())
    }

    fn add(&mut self, name: BString, record: BString, gauge: Result<Gauge>) {
        match gauge {
            Ok(gauge) => self.accepted.push(gauge),
            Err(error) => {
                self.rejected.push(RejectedGauge { name, record, reason: error.to_string() })
            }
        }
    }
}

/// Commas separate only where blanks alone give no position, since a name may hold one.
fn with_commas_if_needed(record: Record<'_>) -> Record<'_> {
    let is_number = |word: &&[u8]| text::number(word, "").is_ok();
    let is_plain = record.words.len() > 1 && record.words[1..].iter().take(2).all(is_number);
    if is_plain || record.words[0].iter().all(|byte| *byte == b',') {
        record
    } else {
        record.split_at_commas()
    }
}

/// The site, and the first word that was of no use.
fn parse_site(record: &Record<'_>) -> Result<(GaugeSite, Option<String>)> {
    let [name, lon, lat, rest @ ..] = &record.words[..] else {
        return Err(Error::InvalidData(
            "expected `name longitude latitude [flag]`, separated by blanks or commas, or CSV with a header"
.into(),
        ));
    };
    let (lon, lat) = (text::number(lon, "the longitude")?, text::number(lat, "the latitude")?);
    let flag = rest.first().and_then(|word| text::number(word, "").ok());
    let ignored = rest.get(usize::from(flag.is_some())).map(|word| text::excerpt(word));
    let greens_law = flag.is_none_or(|flag| flag.trunc() != 0.0);
    Ok((GaugeSite { name: (*name).into(), lon, lat, greens_law }, ignored))
}

fn parse_index(record: &Record<'_>) -> Result<f64> {
    require_data!(record.words.len() == 2, "expected `name index`, as in the first record");
    let index = text::number(record.words[1], "the index")?;
    require_data!(
        index.fract() == 0.0,
        "the index {index} is not a whole number; is the latitude missing?"
    );
    Ok(index)
}

fn at_index(record: &Record<'_>, index: f64, sea: &Sea) -> Result<Gauge> {
    let geometry = sea.geometry;
    let nodes = geometry.whole().len();
    require_data!(
        (0.0..nodes as f64).contains(&index),
        "the index {index} is off the grid's {nodes} nodes"
    );
    let (i, j) = (index as usize / geometry.ny, index as usize % geometry.ny);
    let site = GaugeSite {
        name: record.words[0].into(),
        lon: geometry.lon(i),
        lat: geometry.lat(j),
        greens_law: true,
    };
    Ok(on_node(site, i, j, 0.0, sea))
}

fn on_node(site: GaugeSite, i: usize, j: usize, distance: f64, sea: &Sea) -> Gauge {
    let depth = sea.depth(i, j);
    let factor = if site.greens_law { f64::from(depth).powf(0.25) as f32 } else { 1.0 };
    Gauge { site, i, j, depth, distance, factor }
}

/// Searches ever larger rings of nodes, and takes the nearest node of the first ring that has one.
fn snap(site: GaugeSite, sea: &Sea, parameters: &Parameters) -> Result<Gauge> {
    let geometry @ Geometry { nx, ny, .. } = sea.geometry;
    grid::check_longitude(site.lon)?;
    let (lon, lat) = (geometry.wrap(site.lon), site.lat);
    let column = ((lon - geometry.west) / geometry.lon_step()).trunc();
    let row = ((lat - geometry.south) / geometry.lat_step()).trunc();
    let on_grid = (0.0..nx as f64).contains(&column) && (0.0..ny as f64).contains(&row);
    require_data!(
        on_grid,
        "{} E, {lat} N is outside the grid ({geometry}){}",
        site.lon,
        geometry.swap_hint(lon, lat)
    );
    let (i0, j0) = (column as usize, row as usize);

    let cosine = geometry.angle(j0, 0.5).cos();
    let kilometres =
        |east: f64, north: f64| EARTH_RADIUS / 1e3 * (cosine * east).hypot(north).to_radians();
    let shortest = |degrees: f64| degrees - 360.0 * (degrees / 360.0).round();
    let ring_spacing =
        kilometres(geometry.lon_step(), 0.0).min(kilometres(0.0, geometry.lat_step()));
    let Parameters {
        gauge_search_distance: reach,
        gauge_min_depth: least,
        gauge_max_depth: greatest,
        ..
    } = *parameters;
    let rings = (0..nx.min(ny)).take_while(|ring| (*ring as f64 - 1.0) * ring_spacing <= reach);
    let mut nearest_of_each = rings.filter_map(|ring| {
        // Columns count from i0, so that a ring can cross the seam of a periodic sea.
        let (mut west, mut east) = (-(ring as isize), ring as isize + 1);
        if !sea.is_periodic() {
            (west, east) = (west.max(-(i0 as isize)), east.min((nx - 1 - i0) as isize));
        }
        let (south, north) = (j0.saturating_sub(ring), (j0 + ring + 1).min(ny - 1));
        let perimeter = (west..=east).flat_map(|i| {
            let stride = if i == west || i == east { 1 } else { (north - south).max(1) };
            (south..=north)
                .step_by(stride)
                .filter_map(move |j| Some((sea.column_beside(i0, i)?, j)))
        });
        perimeter
            .filter(|&(i, j)| (least..=greatest).contains(&sea.depth(i, j).into()))
            .map(|(i, j)| {
                (kilometres(shortest(lon - geometry.lon(i)), lat - geometry.lat(j)), i, j)
            })
            .min_by(|a, b| a.0.total_cmp(&b.0))
    });
    match nearest_of_each.next().filter(|(distance, ..)| *distance <= reach) {
        Some((distance, i, j)) => Ok(on_node(site, i, j, distance, sea)),
        None => Err(Error::InvalidData(format!(
            "no water {least} to {greatest} m deep was found within {reach} km"
        ))),
    }
}
