//! Rate against size, as a picture.

use std::path::Path;

use keel_bandwidth::{Case, Report, Row, size_text};
use keel_core::{Error, Result, require};
use plotters::coord::Shift;
use plotters::prelude::*;

const FONT: &str = "sans-serif";
const PANEL: (u32, u32) = (1100, 520);
/// Distinct to most colour-blind readers (Paul Tol's muted scheme).
const COLOURS: [RGBColor; 9] = [
    RGBColor(0x33, 0x22, 0x88),
    RGBColor(0xcc, 0x66, 0x77),
    RGBColor(0x11, 0x77, 0x33),
    RGBColor(0x88, 0xcc, 0xee),
    RGBColor(0x88, 0x22, 0x55),
    RGBColor(0x99, 0x99, 0x33),
    RGBColor(0xdd, 0xcc, 0x77),
    RGBColor(0x44, 0xaa, 0x99),
    RGBColor(0xaa, 0x44, 0x99),
];

#[derive(Clone, Copy)]
pub(super) enum Picture {
    Png,
    Svg,
}

type Drawn = Result<(), Box<dyn std::error::Error>>;

impl Picture {
    pub(super) fn for_path(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("png") => Ok(Self::Png),
            Some("svg") => Ok(Self::Svg),
            _ => Err(Error::InvalidArgument(format!(
                "--plot {} must end in .png or .svg",
                path.display()
            ))),
        }
    }

    /// The file's bytes. Copies within a GPU are far faster than the rest, and get their own panel.
    pub(super) fn draw(self, report: &Report) -> Result<Vec<u8>> {
        let has_rate =
            |rows: &&[Row]| !rows[0].case.is_latency() && rows.iter().any(|row| row.gbps.is_some());
        let is_within =
            |case: Case| case.is_peer() || matches!(case, Case::WithinEngine | Case::WithinKernel);
        let (within, others): (Vec<_>, Vec<_>) =
            report.series().filter(has_rate).partition(|rows| is_within(rows[0].case));
        let panels: Vec<_> =
            [others, within].into_iter().filter(|panel| !panel.is_empty()).collect();
        require!(!panels.is_empty(), "there is no rate to plot");
        let size = (PANEL.0, PANEL.1 * panels.len() as u32);
        _ = plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular());
        let mut bytes = Vec::new();
        let mut draw = || -> Drawn {
            if let Self::Svg = self {
                let mut text = String::new();
                draw_panels(
                    &SVGBackend::with_string(&mut text, size).into_drawing_area(),
                    report,
                    &panels,
                )?;
                bytes = text.into_bytes();
                return Ok(());
            }
            let mut pixels = vec![0; (3 * size.0 * size.1) as usize];
            draw_panels(
                &BitMapBackend::with_buffer(&mut pixels, size).into_drawing_area(),
                report,
                &panels,
            )?;
            let mut encoder = png::Encoder::new(&mut bytes, size.0, size.1);
            encoder.set_color(png::ColorType::Rgb);
            Ok(encoder.write_header()?.write_image_data(&pixels)?)
        };
        draw().map_err(|error| Error::InvalidData(format!("the plot cannot be drawn: {error}")))?;
        Ok(bytes)
    }
}

fn draw_panels<B: DrawingBackend<ErrorType: 'static>>(
    canvas: &DrawingArea<B, Shift>,
    report: &Report,
    panels: &[Vec<&[Row]>],
) -> Drawn {
    canvas.fill(&WHITE)?;
    let hardware = &report.hardware;
    let link = hardware.link.as_ref().map(|link| format!(", {}", link.current)).unwrap_or_default();
    let title = format!(
        "{}{link}: median and range of {} samples",
        hardware.gpu.as_ref().unwrap_or(&hardware.cpu),
        report.repeats
    );
    let areas =
        canvas.margin(12, 0, 0, 0).titled(&title, (FONT, 22))?.split_evenly((panels.len(), 1));
    areas.iter().zip(panels).try_for_each(|(area, series)| draw_panel(area, series))?;
    Ok(canvas.present()?)
}

fn draw_panel<B: DrawingBackend<ErrorType: 'static>>(
    area: &DrawingArea<B, Shift>,
    series: &[&[Row]],
) -> Drawn {
    let rows = || series.iter().copied().flatten().filter(|row| row.gbps.is_some());
    let x = |row: &Row| (row.bytes as f64).log2();
    let (first, last) =
        (rows().map(x).fold(f64::MAX, f64::min).floor(), rows().map(x).fold(0.0, f64::max).ceil());
    let top = 1.05 * rows().filter_map(|row| row.max_gbps).fold(0.0, f64::max);
    let (plot, legend) = area.split_horizontally(PANEL.0 - 190);
    let mut chart = ChartBuilder::on(&plot)
        .margin(16)
        .x_label_area_size(48)
        .y_label_area_size(70)
        .build_cartesian_2d(first - 0.3..last + 0.3, 0.0..top)?;
    let size_label = |power: &f64| {
        if power.fract() == 0.0 && *power >= 0.0 {
            size_text(1 << *power as u32)
        } else {
            String::new()
        }
    };
    chart
        .configure_mesh()
        .x_labels(12.min((last - first) as usize + 2))
        .x_label_formatter(&size_label)
        .y_label_formatter(&|gbps| (*gbps as f32).to_string())
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.1))
        .x_desc("Size of a copy")
        .y_desc("GB/s")
        .label_style((FONT, 16))
        .draw()?;
    for (index, (rows, colour)) in series.iter().zip(COLOURS.iter().cycle()).enumerate() {
        let points = || rows.iter().filter_map(|row| Some((x(row), row.gbps?)));
        let range = |row: &Row| {
            Some(PathElement::new([(x(row), row.min_gbps?), (x(row), row.max_gbps?)], colour))
        };
        chart.draw_series(LineSeries::new(points(), colour.stroke_width(2)))?;
        chart.draw_series(points().map(|point| Circle::new(point, 3, colour.filled())))?;
        chart.draw_series(rows.iter().filter_map(range))?;
        let y = 28 + 26 * index as i32;
        legend.draw(&PathElement::new([(0, y), (26, y)], colour.stroke_width(3)))?;
        legend.draw(&Text::new(rows[0].label(), (34, y - 8), (FONT, 16)))?;
    }
    Ok(())
}
