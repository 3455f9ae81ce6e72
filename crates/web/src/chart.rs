//! Stacked bar charts as SVG, in the page's own colours.

use plotters::prelude::*;
use serde::Serialize;

const HEIGHT: u32 = 170;
const AXIS_WIDTH: u32 = 52;
const WIDEST_BAR: f64 = 44.0;
const LABEL_WIDTH: f64 = 120.0;

/// Each is drawn in a stand-in colour, which then gives way to the style sheet's variable.
#[derive(Clone, Copy)]
pub enum Tone {
    Text,
    Grid,
    Plain,
    Accent,
    Inserted,
    Updated,
    Deleted,
}

impl Tone {
    const VARIABLES: [&str; 7] = ["muted", "line", "bar", "accent", "good", "notable", "bad"];

    fn colour(self) -> RGBColor {
        RGBColor(1, 1, self as u8)
    }
}

pub struct Bar {
    pub label: String,
    /// From the bottom up.
    pub parts: Vec<(Tone, f64)>,
}

#[derive(Serialize)]
pub struct Chart {
    svg: String,
    /// The left and right edge of each bar's share of the width, in pixels.
    slots: Vec<[i32; 2]>,
}

/// `show` spells a value on the axis, or leaves it out.
pub fn bars(bars: &[Bar], width: u32, show: fn(f64) -> String) -> Option<Chart> {
    let (mut svg, width) = (String::new(), width.clamp(240, 4000));
    let slots = draw(&mut svg, bars, width, show).ok()?;
    for (tone, variable) in Tone::VARIABLES.iter().enumerate() {
        svg = svg.replace(&format!("\"#0101{tone:02X}\""), &format!("\"var(--{variable})\""));
    }
    Some(Chart { svg, slots })
}

fn draw(
    svg: &mut String,
    bars: &[Bar],
    width: u32,
    show: fn(f64) -> String,
) -> Result<Vec<[i32; 2]>, Box<dyn std::error::Error>> {
    let plot_width = f64::from(width - AXIS_WIDTH);
    let places = (bars.len() as f64).max(plot_width / (WIDEST_BAR * 2.0));
    let tallest = bars.iter().map(|bar| bar.parts.iter().map(|part| part.1).sum()).fold(0.0, f64::max);
    let area = SVGBackend::with_string(svg, (width, HEIGHT)).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin_top(10)
        .margin_bottom(24)
        .y_label_area_size(AXIS_WIDTH)
        .build_cartesian_2d(0.0..places, 0.0..if tallest > 0.0 { tallest * 1.05 } else { 1.0 })?;
    let text = ("sans-serif", 14).into_font().color(&Tone::Text.colour());
    chart
        .configure_mesh()
        .disable_x_mesh()
        .y_labels(5)
        .y_max_light_lines(0)
        .bold_line_style(Tone::Grid.colour())
        .axis_style(TRANSPARENT)
        .y_label_formatter(&|value| show(*value))
        .label_style(text.clone())
        .draw()?;

    let half = (WIDEST_BAR * places / plot_width).min(0.78) / 2.0;
    let every = (LABEL_WIDTH * places / plot_width).ceil() as usize;
    let text = text.pos(plotters::style::text_anchor::Pos::new(
        plotters::style::text_anchor::HPos::Center,
        plotters::style::text_anchor::VPos::Top,
    ));
    let mut slots = Vec::new();
    for (place, bar) in bars.iter().enumerate() {
        let (middle, mut floor) = (place as f64 + 0.5, 0.0);
        let parts = bar.parts.iter().filter(|part| part.1 > 0.0).map(|&(tone, value)| {
            let bottom = floor;
            // A few rows beside millions must still show.
            floor += value.max(tallest / 80.0);
            Rectangle::new([(middle - half, floor), (middle + half, bottom)], tone.colour().filled())
        });
        chart.draw_series(parts)?;
        let (x, y) = chart.backend_coord(&(middle, 0.0));
        if place % every == 0 && f64::from(x) + LABEL_WIDTH / 2.5 < f64::from(width) {
            area.draw_text(&bar.label, &text, (x, y + 8))?;
        }
        slots.push([middle - 0.5, middle + 0.5].map(|edge| chart.backend_coord(&(edge, 0.0)).0));
    }
    area.present()?;
    Ok(slots)
}

pub fn count(value: f64) -> String {
    let units = [(1e9, "B"), (1e6, "M"), (1e3, "k"), (1.0, "")];
    let (unit, suffix) = units.into_iter().find(|(unit, _)| value >= *unit).unwrap_or(units[3]);
    let is_whole = (value - value.round()).abs() < 1e-6;
    if is_whole { format!("{}{suffix}", value.round() / unit) } else { String::new() }
}

pub fn seconds(value: f64) -> String {
    let (scaled, unit) = if value < 1.0 { (value * 1000.0, "ms") } else { (value, "s") };
    if value == 0.0 { "0".to_owned() } else { format!("{} {unit}", (scaled * 10.0).round() / 10.0) }
}
