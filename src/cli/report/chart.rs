//! A line chart over the batches. Names go in the legend, which is HTML; the drawing has only numbers.

use std::ops::Range;

use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;

pub type DrawingError = DrawingAreaErrorKind<std::io::Error>;

const SIZE: (u32, u32) = (440, 190);
/// Told apart by most people who confuse red and green.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];
/// With no more points than this, each gets a dot.
const FEW_POINTS: usize = 40;

pub struct Line {
    pub name: String,
    /// A batch and its value.
    pub points: Vec<(u64, f64)>,
}

#[derive(Clone, Copy)]
pub enum Axis {
    /// From zero.
    Amount,
    /// Seconds since 1970.
    Time,
}

pub fn chart(lines: &[Line], batches: Range<u64>, axis: Axis) -> Result<Markup, DrawingError> {
    let mut svg = String::new();
    draw(&mut svg, lines, batches, axis)?;
    Ok(html! {
        ul.legend {
            @for (line, RGBColor(r, g, b)) in lines.iter().zip(COLOURS.iter().cycle()) {
                li { i style=(format!("background:rgb({r},{g},{b})")) {} (line.name) }
            }
        }
        (PreEscaped(svg))
    })
}

fn draw(
    svg: &mut String,
    lines: &[Line],
    batches: Range<u64>,
    axis: Axis,
) -> Result<(), DrawingError> {
    let scale = Scale::fit(axis, lines.iter().flat_map(|line| &line.points).map(|point| point.1));
    let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin(8)
        .margin_right(24)
        .x_label_area_size(34)
        .y_label_area_size(if scale.date_format.is_some() { 76 } else { 44 })
        .build_cartesian_2d(batches, scale.range.clone())?;
    let text = ("sans-serif", 15).into_font().color(&RGBColor(90, 102, 115));
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(1)
        .light_line_style(TRANSPARENT)
        .bold_line_style(RGBColor(230, 234, 238))
        .axis_style(RGBColor(190, 198, 206))
        .label_style(text.clone())
        .axis_desc_style(text)
        .x_desc("batch")
        .x_labels(8)
        .y_labels(7)
        .y_label_formatter(&|value| scale.label(*value))
        .draw()?;
    for (line, colour) in lines.iter().zip(COLOURS.iter().cycle()) {
        let points = line.points.iter().map(|&(batch, value)| (batch, value / scale.unit));
        let dot = if line.points.len() <= FEW_POINTS { 3 } else { 0 };
        let style = colour.filled().stroke_width(if line.points.len() > 100 { 1 } else { 2 });
        chart.draw_series(LineSeries::new(points, style).point_size(dot))?;
    }
    area.present()
}

/// The vertical axis. Times are drawn in a unit such as days, so that round numbers are round times.
struct Scale {
    range: Range<f64>,
    unit: f64,
    date_format: Option<&'static str>,
}

impl Scale {
    fn fit(axis: Axis, values: impl Iterator<Item = f64> + Clone) -> Self {
        let lowest = values.clone().reduce(f64::min).unwrap_or_default();
        let highest = values.reduce(f64::max).unwrap_or_default();
        if let Axis::Amount = axis {
            let top = if highest > 0.0 { highest * 1.05 } else { 1.0 };
            return Self { range: 0.0..top, unit: 1.0, date_format: None };
        }
        let units = [(86_400.0, "%Y-%m-%d"), (3600.0, "%b %d %H:%M"), (60.0, "%H:%M")];
        let fitting = units.into_iter().find(|(unit, _)| highest - lowest >= 4.0 * unit);
        let (unit, format) = fitting.unwrap_or((1.0, "%H:%M:%S"));
        let bottom = (lowest / unit).floor();
        let range = bottom..(highest / unit).ceil().max(bottom + 4.0);
        Self { range, unit, date_format: Some(format) }
    }

    fn label(&self, value: f64) -> String {
        let Some(format) = self.date_format else { return abbreviated(value) };
        let time = chrono::DateTime::from_timestamp((value * self.unit).round() as i64, 0);
        time.map(|time| time.format(format).to_string()).unwrap_or_default()
    }
}

/// Such as `0.25`, `12k` or `1.5M`.
fn abbreviated(value: f64) -> String {
    let prefixes = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (size, prefix) = prefixes.into_iter().find(|&(size, _)| value >= size).unwrap_or((1.0, ""));
    format!("{}{prefix}", (value / size * 1e4).round() / 1e4)
}
