//! A job's dataflow as a drawing.

use std::collections::HashMap;

use layout::backends::svg::SVGWriter;
use layout::core::base::Orientation;
use layout::core::color::Color;
use layout::core::geometry::{Point, get_size_for_str};
use layout::core::style::StyleAttr;
use layout::std_shapes::shapes::{Arrow, Element, ShapeKind};
use layout::topo::layout::VisualGraph;
use maud::{Markup, PreEscaped, html};

use crate::sql::ExplainRow;

const FONT_SIZE: usize = 12;
/// Of a monospaced letter, as a share of its height.
const LETTER_WIDTH: f64 = 0.61;
const LINE_LETTERS: usize = 30;
const DETAIL_LINES: usize = 3;

/// The layout library escapes the labels.
pub fn graph(operators: &[ExplainRow]) -> Markup {
    let mut graph = VisualGraph::new(Orientation::LeftToRight);
    // From the result down to the operator before this one.
    let mut path = Vec::new();
    let mut drawn = HashMap::new();
    for operator in operators {
        if !operator.is_repeat {
            drawn.insert(&operator.operator, graph.add_node(node(operator)));
        }
        let node = drawn[&operator.operator];
        path.truncate(operator.depth);
        if let Some(&consumer) = path.last() {
            let look = StyleAttr::new(Color::new(0x5a66_73ff), 1, None, 0, FONT_SIZE);
            graph.add_edge(Arrow { look, ..Arrow::default() }, node, consumer);
        }
        path.push(node);
    }
    let mut writer = SVGWriter::new();
    graph.do_it(false, false, false, &mut writer);

    // The writer's own frame leaves far too much room below long labels.
    let corners = graph.iter_nodes().map(|node| graph.pos(node).bbox(true).1);
    let (width, height) = corners.fold((0.0, 0.0), |(x, y), it| (it.x.max(x), it.y.max(y)));
    let document = writer.finalize();
    let drawing = &document[document.find("<defs>").unwrap_or_default()..];
    html! {
        svg viewBox=(format!("0 0 {width} {height}"))
            style=(format!("min-width:{:.0}px;max-width:{width:.0}px", width * 0.7)) {
            (PreEscaped(drawing.strip_suffix("</svg>").unwrap_or(drawing)))
        }
    }
}

fn node(operator: &ExplainRow) -> Element {
    let label = [vec![operator.operator.to_uppercase()], wrapped(&operator.detail)].concat();
    let (label, fill) =
        (label.join("\n"), if operator.state.is_empty() { 0xf5f7_f9ff } else { 0xd9ec_f8ff });
    let look = StyleAttr::new(Color::new(0xbec6_ceff), 1, Some(Color::new(fill)), 6, FONT_SIZE);
    let text = get_size_for_str(&label, FONT_SIZE);
    let size = Point::new(text.x * LETTER_WIDTH + 20.0, text.y + 24.0);
    Element::create(ShapeKind::new_box(&label), look, Orientation::LeftToRight, size)
}

/// The first few lines of `text`, broken between words.
fn wrapped(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        let word = match word.char_indices().nth(LINE_LETTERS) {
            Some((end, _)) => format!("{}…", &word[..end]),
            None => word.to_owned(),
        };
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < LINE_LETTERS => {
                line.extend([" ", &word]);
            }
            _ => lines.push(word),
        }
    }
    if lines.len() > DETAIL_LINES {
        lines.truncate(DETAIL_LINES);
        lines[DETAIL_LINES - 1] += " …";
    }
    lines
}
