//! The map of greatest heights, with land, arrival contours, the source and the gauges.

use std::path::Path;

use keel_core::Result;
use keel_geo::Geometry;
use keel_plot::{Chart, Figure, Lines, Palette, Place, Rgb, Scale, describe_place, significant};

use super::overlays::{self, COAST, LAND, SOURCE};
use crate::description::Description;

const HATCHING: Rgb = [90, 200, 230];
/// Its lines across a map.
const HATCHES: f64 = 70.0;

pub(crate) struct Map<'a> {
    pub title: String,
    /// The nodes of the fields.
    pub geometry: Geometry,
    pub heights: &'a [f32],
    pub depths: &'a [f32],
    pub arrivals: Option<&'a [f32]>,
    /// For each node, whether waves have yet to reach it. It may be empty.
    pub is_late: &'a [bool],
    pub description: &'a Description,
}

impl Map<'_> {
    pub(crate) fn write(&self, path: &Path, charts: Vec<Chart>) -> Result<()> {
        let Self { geometry, heights, depths, is_late, description, .. } = *self;
        let is_sea = |node: usize| depths[node] > 0.0;
        let height = |node: usize| {
            (is_sea(node) || (description.floods && heights[node] > 0.0)).then_some(heights[node])
        };
        let scale = Scale::fitted("", "m", Palette::Magma, heights.len(), |node| {
            height(node).unwrap_or(0.0)
        });
        let span = (geometry.east - geometry.west).max(geometry.north - geometry.south);
        let is_hatched = |place: &Place| {
            let can_be_wet = |node: usize| description.floods || is_sea(node);
            let lateness = |node: usize| Some(f32::from(is_late[node] && can_be_wet(node)));
            !is_late.is_empty()
                && (HATCHES * (place.point[0] + place.point[1]) / span).rem_euclid(1.0) < 0.2
                && place.mean(lateness) >= Some(0.5)
        };
        let paint = |place: &Place| match is_hatched(place) {
            true => HATCHING,
            false => place.mean(height).map_or(LAND, |metres| scale.colour(metres)),
        };
        let mut map =
            keel_plot::Map::new(geometry, description.coordinates, geometry.whole(), &paint);
        map.title.clone_from(&self.title);
        if let Some((node, peak)) = overlays::greatest(0..heights.len(), height) {
            let place = describe_place(description.coordinates, overlays::position(geometry, node));
            map.subtitle = format!("Peak {} m at {place}", significant(peak.into()));
        }
        map.scales.push(scale.clone());
        map.lines.push(Lines::new("", COAST, 2, map.outline(is_sea)?));
        if is_late.contains(&true) {
            map.subtitle += "; hatched where the runs are too short";
        }
        let mut source = overlays::faults(&description.fault_outlines);
        if let Some(arrivals) = self.arrivals {
            let contours = overlays::arrivals(&map, arrivals)?;
            map.lines.extend(contours);
            if source.paths.is_empty() {
                let is_lifted =
                    |node: usize| is_sea(node).then(|| f64::from(arrivals[node] == 0.0));
                source = Lines::new("Source", SOURCE, 5, map.contours(&[0.5], is_lifted)?.concat());
            }
        }
        map.lines.push(source);
        map.markers.push(overlays::gauges(&description.gauges));
        Figure { maps: vec![map], charts }.write_png(path)
    }
}
