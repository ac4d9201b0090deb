//! The map: heights in colour, land, arrival contours, the source and the gauges.

use contour::ContourBuilder;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{Canvas, Drawn, INK, font, tick};
use crate::{Description, Geometry};

/// The most pixels that the map itself takes across and up.
const LARGEST: (f64, f64) = (2200.0, 1900.0);
/// Left, top, right and bottom.
const MARGINS: [i32; 4] = [170, 110, 260, 190];
/// Contours are traced on at most this many nodes a side.
const CONTOUR_NODES: usize = 1200;
const MAX_NAMED_GAUGES: usize = 30;
const LAND: RGBColor = RGBColor(205, 205, 198);
const COAST: RGBColor = RGBColor(90, 90, 90);
const ARRIVAL: RGBColor = RGBColor(15, 55, 110);
const SOURCE: RGBColor = RGBColor(0, 200, 215);

type Pixel = (i32, i32);

pub(crate) struct Map<'a> {
    pub title: String,
    /// The nodes of the fields.
    pub geometry: Geometry,
    pub heights: &'a [f32],
    pub depths: &'a [f32],
    pub arrivals: Option<&'a [f32]>,
    pub description: &'a Description,
}

/// The boxes of the labels so far, so that no two overlap.
struct Labels {
    taken: Vec<[Pixel; 2]>,
    frame: Pixel,
}

impl Map<'_> {
    /// Margins included.
    pub(super) fn size(&self) -> (u32, u32) {
        let (width, height) = self.frame();
        (
            (width.max(1100) + MARGINS[0] + MARGINS[2]) as u32,
            (height + MARGINS[1] + MARGINS[3]) as u32,
        )
    }

    pub(super) fn draw(&self, canvas: &Canvas<'_>) -> Drawn {
        let (frame @ (width, height), scale) = (self.frame(), self.scale());
        let inside = canvas.clone().shrink((MARGINS[0], MARGINS[1]), frame);
        for (x, y) in (0..height).flat_map(|y| (0..width).map(move |x| (x, y))) {
            let metres = self
                .height_at(f64::from(x) / f64::from(width), 1.0 - f64::from(y) / f64::from(height));
            inside.draw_pixel(
                (x, y),
                &metres.map_or(LAND, |metres| colour(share_of(scale, metres))),
            )?;
        }
        for line in self.contours(|node| Some(f64::from(self.depths[node] > 0.0)), 0.5)? {
            inside.draw(&PathElement::new(line, COAST.stroke_width(2)))?;
        }
        let (mut labels, mut key) = (Labels { taken: Vec::new(), frame }, Vec::new());
        let (interval, contours) = self.draw_arrivals(&inside)?;
        if !contours.is_empty() {
            key.push((Some(ARRIVAL), format!("Arrival, every {}", duration(interval))));
        }
        if self.draw_source(&inside)? {
            key.push((Some(SOURCE), "Source".into()));
        }
        if !self.description.gauges.accepted.is_empty() {
            self.draw_gauges(&inside, &mut labels)?;
            key.push((None, "Gauge".into()));
        }
        for (seconds, line) in contours {
            let middle_first = line[line.len() / 2..].iter().chain(&line);
            labels.place(
                &inside,
                &duration(seconds),
                ARRIVAL,
                middle_first.map(|point| (*point, HPos::Center)),
            )?;
        }
        self.draw_axes(canvas)?;
        draw_scale(canvas, (MARGINS[0] + width + 40, MARGINS[1]), height, scale)?;
        canvas.draw_text(&self.title, &font(54), (MARGINS[0], 35))?;
        let (mut x, y) = (MARGINS[0], MARGINS[1] + height + 125);
        for (line, text) in key {
            match line {
                Some(colour) => {
                    canvas.draw(&PathElement::new([(x, y), (x + 60, y)], colour.stroke_width(5)))?
                }
                None => draw_marker(canvas, (x + 45, y))?,
            }
            canvas.draw_text(
                &text,
                &font(38).pos(Pos::new(HPos::Left, VPos::Center)),
                (x + 75, y),
            )?;
            x += 130 + canvas.estimate_text_size(&text, &font(38))?.0 as i32;
        }
        Ok(())
    }

    /// The map's own size, true to shape at its middle latitude.
    fn frame(&self) -> Pixel {
        let Geometry { west, east, south, north, .. } = self.geometry;
        let aspect = (east - west) * ((south + north) / 2.0).to_radians().cos() / (north - south);
        let aspect = if aspect.is_nan() { 1.0 } else { aspect.clamp(0.1, 10.0) };
        let width = LARGEST.0.min(LARGEST.1 * aspect);
        (width as i32, (width / aspect) as i32)
    }

    fn pixel(&self, lon: f64, lat: f64) -> Pixel {
        let (Geometry { west, east, south, north, .. }, (width, height)) =
            (self.geometry, self.frame());
        let along =
            |share: f64, pixels: i32| (share.clamp(-9.0, 9.0) * f64::from(pixels)).round() as i32;
        (along((lon - west) / (east - west), width), along((north - lat) / (north - south), height))
    }

    /// Bilinear over the wet nodes, at shares of the map's width and height. `None` on land.
    fn height_at(&self, east: f64, north: f64) -> Option<f64> {
        let Geometry { nx, ny, .. } = self.geometry;
        let around = |share: f64, count: usize| {
            let cells = share * (count - 1) as f64;
            [
                (cells as usize, 1.0 - cells.fract()),
                ((cells as usize + 1).min(count - 1), cells.fract()),
            ]
        };
        let (mut sum, mut wet) = (0.0, 0.0);
        for (j, row_weight) in around(north, ny) {
            for (i, weight) in
                around(east, nx).into_iter().filter(|(i, _)| self.depths[j * nx + i] > 0.0)
            {
                sum += row_weight * weight * f64::from(self.heights[j * nx + i]);
                wet += row_weight * weight;
            }
        }
        (wet >= 0.5).then(|| sum / wet)
    }

    /// Round heights for the ends of the colours. A few nodes lie beyond each, or else single ones
    /// at the coast would take up most of the range.
    fn scale(&self) -> [f64; 2] {
        let mut heights: Vec<_> =
            self.heights.iter().copied().filter(|height| *height > 0.0).chain([1e-3]).collect();
        let [low, high] = [heights.len() / 20, heights.len() - 1 - heights.len() / 500]
            .map(|rank| f64::from(*heights.select_nth_unstable_by(rank, f32::total_cmp).1));
        let high = round_numbers().find(|round| *round >= high).unwrap_or(high);
        let low = low.clamp(high / 200.0, high / 10.0);
        [round_numbers().take_while(|round| *round <= 1.001 * low).last().unwrap_or(low), high]
    }

    /// The lines along which a field has a value, where all nodes around have one.
    fn contours(
        &self,
        field: impl Fn(usize) -> Option<f64>,
        level: f64,
    ) -> Result<Vec<Vec<Pixel>>, contour::Error> {
        let grid = self.geometry;
        let stride = grid.nx.max(grid.ny).div_ceil(CONTOUR_NODES);
        let (nx, ny) = (grid.nx.div_ceil(stride), grid.ny.div_ceil(stride));
        let value = |i: usize, j: usize| field((j * grid.nx + i) * stride);
        let values: Vec<_> =
            (0..nx * ny).map(|node| value(node % nx, node / nx).unwrap_or(0.0)).collect();
        let mut lines = Vec::new();
        // The library puts a node at the middle of its cell, and closes rings around the grid's edge.
        for ring in ContourBuilder::new(nx, ny, true).lines(&values, &[level])?[0].geometry() {
            let points: Vec<_> =
                ring.coords().map(|point| (point.x - 0.5, point.y - 0.5)).collect();
            let is_known = |&(x, y): &(f64, f64)| {
                let is_inside =
                    (0.0..=(nx - 1) as f64).contains(&x) && (0.0..=(ny - 1) as f64).contains(&y);
                is_inside
                    && value(x as usize, y as usize)
                        .and(value(x.ceil() as usize, y.ceil() as usize))
                        .is_some()
            };
            let place = |&(x, y): &(f64, f64)| {
                self.pixel(
                    grid.west + x * stride as f64 * grid.lon_step(),
                    grid.south + y * stride as f64 * grid.lat_step(),
                )
            };
            for stretch in points.split(|point| !is_known(point)) {
                let mut line: Vec<_> = stretch.iter().map(place).collect();
                line.dedup();
                lines.extend((line.len() > 1).then_some(line));
            }
        }
        Ok(lines)
    }

    /// Returns the seconds between contours, and each one's time and longest line.
    #[expect(clippy::type_complexity)]
    fn draw_arrivals(
        &self,
        inside: &Canvas<'_>,
    ) -> Result<(f64, Vec<(f64, Vec<Pixel>)>), Box<dyn std::error::Error + Send + Sync>> {
        let arrivals = self.arrivals.unwrap_or_default();
        let latest = f64::from(arrivals.iter().copied().fold(0.0, f32::max));
        let intervals =
            [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map(|minutes| 60.0 * f64::from(minutes));
        let interval = intervals
            .into_iter()
            .find(|interval| latest <= 10.0 * interval)
            .unwrap_or(latest / 10.0);
        let mut longest = Vec::new();
        for seconds in
            (1..).map(|n| f64::from(n) * interval).take_while(|seconds| *seconds < latest)
        {
            let lines = self
                .contours(|node| (arrivals[node] >= 0.0).then(|| arrivals[node].into()), seconds)?;
            for line in lines.iter().filter(|line| line.len() > 5) {
                inside.draw(&PathElement::new(&line[..], ARRIVAL.stroke_width(3)))?;
            }
            longest.extend(lines.into_iter().max_by_key(Vec::len).map(|line| (seconds, line)));
        }
        Ok((interval, longest))
    }

    /// The faults' outlines, or else the water that was lifted at the start. Says if there was any.
    fn draw_source(
        &self,
        inside: &Canvas<'_>,
    ) -> Result<bool, Box<dyn std::error::Error + Send + Sync>> {
        let outline = |corners: &[(f64, f64); 4]| {
            let turns = self.geometry.wrap(corners[0].0) - corners[0].0;
            [0, 1, 2, 3, 0].map(|n| self.pixel(corners[n].0 + turns, corners[n].1)).to_vec()
        };
        let mut lines: Vec<_> = self.description.fault_outlines.iter().map(outline).collect();
        if let (true, Some(arrivals)) = (lines.is_empty(), self.arrivals) {
            lines = self.contours(
                |node| (self.depths[node] > 0.0).then(|| f64::from(arrivals[node] == 0.0)),
                0.5,
            )?;
        }
        let (width, height) = self.frame();
        let is_on_map = |(x, y): &Pixel| (0..width).contains(x) && (0..height).contains(y);
        let style = SOURCE.stroke_width(if lines.len() > 20 { 1 } else { 5 });
        for side in
            lines.iter().flat_map(|line| line.windows(2)).filter(|side| side.iter().all(is_on_map))
        {
            inside.draw(&PathElement::new(side, style))?;
        }
        Ok(!lines.is_empty())
    }

    fn draw_gauges(&self, inside: &Canvas<'_>, labels: &mut Labels) -> Drawn {
        let (grid, gauges) = (self.description.geometry, &self.description.gauges.accepted);
        let places = gauges.iter().map(|gauge| (gauge, grid.lon(gauge.i), grid.lat(gauge.j)));
        let shown: Vec<_> = places
            .filter(|(_, lon, lat)| self.geometry.holds(*lon, *lat))
            .map(|(gauge, lon, lat)| (gauge, self.pixel(lon, lat)))
            .collect();
        for &(_, (x, y)) in &shown {
            draw_marker(inside, (x, y))?;
            labels.taken.push([(x - 14, y - 14), (x + 14, y + 14)]);
        }
        for &(gauge, (x, y)) in shown.iter().filter(|_| shown.len() <= MAX_NAMED_GAUGES) {
            let sides = [0, -30, 30].into_iter().flat_map(|down| {
                [((x + 26, y + down), HPos::Left), ((x - 26, y + down), HPos::Right)]
            });
            labels.place(inside, &gauge.site.name.to_string(), INK, sides)?;
        }
        Ok(())
    }

    fn draw_axes(&self, canvas: &Canvas<'_>) -> Drawn {
        let (Geometry { west, east, south, north, .. }, (width, height)) =
            (self.geometry, self.frame());
        let ([left, top, ..], pen) = (MARGINS, INK.stroke_width(3));
        canvas.draw(&Rectangle::new([(left, top), (left + width, top + height)], pen))?;
        let ticks = |low: f64, high: f64, room: i32| {
            let mut steps =
                round_numbers().take_while(|step| *step < 15.0).chain([15.0, 30.0, 60.0]);
            let step = steps.find(|step| (high - low) / step <= f64::from(room)).unwrap_or(90.0);
            ((low / step).ceil() as i64..=(high / step).floor() as i64)
                .map(move |n| n as f64 * step)
        };
        let name = |degrees: f64, [below, above]: [&str; 2]| {
            let side = if degrees % 180.0 == 0.0 {
                ""
            } else if degrees < 0.0 {
                below
            } else {
                above
            };
            format!("{}°{side}", tick(degrees.abs()))
        };
        for lon in ticks(west, east, width / 200) {
            let (x, y) = (left + self.pixel(lon, south).0, top + height);
            canvas.draw(&PathElement::new([(x, y), (x, y + 14)], pen))?;
            let text = name((lon + 180.0).rem_euclid(360.0) - 180.0, ["W", "E"]);
            canvas.draw_text(
                &text,
                &font(40).pos(Pos::new(HPos::Center, VPos::Top)),
                (x, y + 26),
            )?;
        }
        for lat in ticks(south, north, height / 180) {
            let y = top + self.pixel(west, lat).1;
            canvas.draw(&PathElement::new([(left - 14, y), (left, y)], pen))?;
            canvas.draw_text(
                &name(lat, ["S", "N"]),
                &font(40).pos(Pos::new(HPos::Right, VPos::Center)),
                (left - 22, y),
            )?;
        }
        Ok(())
    }
}

impl Labels {
    /// Writes at the first of the places that is free, if any is.
    fn place(
        &mut self,
        inside: &Canvas<'_>,
        text: &str,
        ink: RGBColor,
        places: impl Iterator<Item = (Pixel, HPos)>,
    ) -> Drawn {
        let (style, half_height) = (font(36).color(&ink), 20);
        let width = inside.estimate_text_size(text, &style)?.0 as i32 + 12;
        let mut boxes = places.map(|((x, y), side)| {
            let left = match side {
                HPos::Left => x,
                HPos::Center => x - width / 2,
                HPos::Right => x - width,
            };
            [(left, y - half_height), (left + width, y + half_height)]
        });
        let is_free = |[low, high]: &[Pixel; 2]| {
            let overlaps =
                |[a, b]: &[Pixel; 2]| a.0 < high.0 && low.0 < b.0 && a.1 < high.1 && low.1 < b.1;
            low.0 > 0
                && low.1 > 0
                && high.0 < self.frame.0
                && high.1 < self.frame.1
                && !self.taken.iter().any(overlaps)
        };
        let Some(corners @ [(x, y), _]) = boxes.find(is_free) else { return Ok(()) };
        self.taken.push(corners);
        inside.draw(&Rectangle::new(corners, WHITE.mix(0.8).filled()))?;
        Ok(inside.draw_text(
            text,
            &style.pos(Pos::new(HPos::Left, VPos::Center)),
            (x + 6, y + half_height),
        )?)
    }
}

fn draw_marker(canvas: &Canvas<'_>, at: Pixel) -> Drawn {
    canvas.draw(&TriangleMarker::new(at, 22, INK.filled()))?;
    Ok(canvas.draw(&TriangleMarker::new(at, 14, WHITE.filled()))?)
}

fn draw_scale(canvas: &Canvas<'_>, (left, top): Pixel, height: i32, scale: [f64; 2]) -> Drawn {
    let (right, pen) = (left + 50, INK.stroke_width(2));
    for y in 0..height {
        let fill = colour(1.0 - f64::from(y) / f64::from(height)).filled();
        canvas.draw(&Rectangle::new([(left, top + y), (right, top + y + 1)], fill))?;
    }
    canvas.draw(&Rectangle::new([(left, top), (right, top + height)], pen))?;
    for metres in round_numbers().filter(|metres| (scale[0]..=scale[1]).contains(metres)) {
        let y = top + ((1.0 - share_of(scale, metres)) * f64::from(height)) as i32;
        canvas.draw(&PathElement::new([(right, y), (right + 12, y)], pen))?;
        let text = format!("{}{} m", if metres == scale[1] { "≥" } else { "" }, tick(metres));
        canvas.draw_text(
            &text,
            &font(38).pos(Pos::new(HPos::Left, VPos::Center)),
            (right + 20, y),
        )?;
    }
    Ok(())
}

fn share_of([low, high]: [f64; 2], metres: f64) -> f64 {
    (metres / low).ln() / (high / low).ln()
}

/// From white at 0 to dark at 1, evenly in lightness, so that it also prints in grey.
fn colour(share: f64) -> RGBColor {
    let share = if share > 0.0 { share.min(1.0) } else { 0.0 };
    let (hue, strength) =
        (colorous::MAGMA.eval_continuous(1.0 - 0.9 * share), (share / 0.1).min(1.0));
    let faded = |channel: u8| (255.0 - strength * f64::from(255 - channel)) as u8;
    RGBColor(faded(hue.r), faded(hue.g), faded(hue.b))
}

/// 0.00001, 0.00002, 0.00005, and so on.
fn round_numbers() -> impl Iterator<Item = f64> {
    (-5..5).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)))
}

pub(super) fn duration(seconds: f64) -> String {
    match (seconds / 60.0).round() {
        minutes if minutes >= 60.0 && minutes % 30.0 == 0.0 => format!("{} h", minutes / 60.0),
        minutes => format!("{minutes} min"),
    }
}
