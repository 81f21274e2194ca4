//! The results as an SVG: a panel of bars for each case, in two columns.

use std::fmt::Write;

use anyhow::Result;

use super::build::SECONDS;
use super::cost::CPU;
use super::report::{Column, Results, Row};
use super::startup::MILLIS;

const PANELS: [(&str, &str, Column); 8] = [
    ("add-http", "add over HTTP", CPU),
    ("add-stdio", "Pipelined add on stdio", CPU),
    ("echo-plain", "echo of 256 KiB, plain", CPU),
    ("echo-escaped", "echo of 256 KiB, quotes and newlines", CPU),
    ("gateway", "add through the gateway", CPU),
    ("list-502", "A list of 502 tools", CPU),
    ("start-stdio", "From start to first answer on stdio", MILLIS),
    ("build", "Clean build of a small server", SECONDS),
];
const PEERS: [&str; 5] = ["rmcp", "bare-hyper", "nginx", "python", "typescript"];
/// Drawn to scale, these would make the other bars too short to read.
const MAY_BE_CUT: [&str; 3] = ["python", "typescript", "serve-stdio"];

const MARGIN: usize = 20;
const PANEL_WIDTH: usize = 445;
const LABEL_WIDTH: usize = 172;
const MAX_BAR: f64 = 180.0;
const CUT_BAR: f64 = 205.0;
const ROW_HEIGHT: usize = 21;

// It has a background of its own, since a page's theme may differ from the system's.
const STYLE: &str = "svg{--paper:#fff;--ink:#1f2328;--quiet:#59636e;--own:#0969da;--peer:#a5aeb8}
@media (prefers-color-scheme:dark){svg{--paper:#0d1117;--ink:#f0f6fc;--quiet:#9198a1;--own:#4493f8;--peer:#59636e}}
text{font:13px system-ui,sans-serif;fill:var(--ink)}.title{font-weight:600}.quiet{font-weight:400;fill:var(--quiet)}
.paper{fill:var(--paper)}.own{fill:var(--own)}.peer{fill:var(--peer)}";

pub(super) fn draw(results: &Results) -> Result<String> {
    let rows_of = |case| Vec::from_iter(results.rows.iter().filter(|row| row.case == case));
    let panels = PANELS.map(|(case, title, column)| (title, column, rows_of(case)));
    let panels: Vec<_> = panels.iter().filter(|(.., rows)| !rows.is_empty()).collect();
    let (mut body, mut top) = (String::new(), MARGIN + 12);
    for pair in panels.chunks(2) {
        for (side, (title, column, rows)) in pair.iter().enumerate() {
            writeln!(body, r#"<g transform="translate({} {top})">"#, MARGIN + side * PANEL_WIDTH)?;
            panel(&mut body, title, *column, rows)?;
            writeln!(body, "</g>")?;
        }
        top += (pair.iter().map(|(.., rows)| rows.len()).max().unwrap_or(0) + 2) * ROW_HEIGHT;
    }
    let (width, height) = (2 * (MARGIN + PANEL_WIDTH), top + MARGIN);
    let processor = results.processor.replace('&', "&amp;").replace('<', "&lt;");
    Ok(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img">
<title>What Trunkline and its peers cost</title>
<style>{STYLE}</style>
<rect class="paper" width="{width}" height="{height}" rx="6"/>
{body}<text class="quiet" x="{MARGIN}" y="{top}">Shorter is better. Trunkline is blue. A bar with a gap is cut short. {processor}.</text>
</svg>
"#
    ))
}

fn panel(svg: &mut String, title: &str, column: Column, rows: &[&Row]) -> Result<()> {
    let unit = column.name;
    writeln!(svg, r#"<text class="title">{title} <tspan class="quiet">· {unit}</tspan></text>"#)?;
    let mut bars = Vec::from_iter(rows.iter().map(|row| (row.contender, row.medians[unit])));
    bars.sort_by(|a, b| a.1.total_cmp(&b.1));
    let to_scale = bars.iter().rfind(|(name, _)| !MAY_BE_CUT.contains(name));
    let full = to_scale.or(bars.last()).map_or(1.0, |(_, value)| *value);
    for (index, (name, value)) in bars.into_iter().enumerate() {
        let (baseline, length) = ((index + 1) * ROW_HEIGHT, value / full * MAX_BAR);
        let (top, width) = (baseline - 12, length.min(CUT_BAR));
        let class = if PEERS.iter().any(|peer| name.starts_with(peer)) { "peer" } else { "own" };
        let (end, decimals) = (LABEL_WIDTH as f64 + width, usize::from(value < 100.0));
        writeln!(svg, r#"<text y="{baseline}">{name}</text>"#)?;
        let bar = format!(r#"y="{top}" height="15""#);
        writeln!(svg, r#"<rect class="{class}" x="{LABEL_WIDTH}" width="{width:.1}" {bar}/>"#)?;
        if length > CUT_BAR {
            writeln!(svg, r#"<rect class="paper" x="{}" width="5" {bar}/>"#, end - 17.0)?;
        }
        writeln!(svg, r#"<text x="{:.1}" y="{baseline}">{value:.decimals$}</text>"#, end + 6.0)?;
    }
    Ok(())
}
