//! Puts boxes in rows with layout-rs, which chooses each box's row and `x`.

use layout::adt::dag::NodeHandle;
use layout::backends::svg::SVGWriter;
use layout::core::base::Orientation::TopToBottom;
use layout::core::geometry::{Point, Position};
use layout::core::style::StyleAttr;
use layout::std_shapes::shapes::{Arrow, Element, ShapeKind};
use layout::topo::layout::VisualGraph;

/// Where a box lies, or where an edge passes through a row.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spot {
    pub row: usize,
    pub x: f64,
}

pub(super) struct Layers {
    pub boxes: Vec<Spot>,
    /// For each path, a spot in every row from its first box to its last.
    pub paths: Vec<Vec<Spot>>,
}

/// The tidiest of several arrangements, since layout-rs stays near the order it is given.
///
/// A path is `[upper, middle, lower]`, and its middle box is on no other path. Paths must come in
/// topological order: layout-rs searches every route from a new edge's head, and then finds none.
pub(super) fn arrange(widths: &[f64], paths: &[[usize; 3]]) -> Layers {
    // Large graphs are slow to arrange, and no order untangles them.
    let attempts = if paths.len() <= 14 { 24 } else { 1 };
    let arranged = (0..attempts).map(|attempt| Layers::new(widths, paths, attempt));
    arranged.min_by_key(|layers| layers.untidiness() as u64).expect("there is an attempt")
}

impl Layers {
    fn new(widths: &[f64], paths: &[[usize; 3]], attempt: u64) -> Self {
        let mut graph = VisualGraph::new(TopToBottom);
        // Its validation takes time exponential in the depth.
        graph.dag.set_validate(false);
        // Multiples of the golden ratio, modulo 1, shuffle the boxes alike on every platform.
        let mut order: Vec<usize> = (0..widths.len()).collect();
        order.sort_by_key(|&i| {
            (attempt * (i as u64 + 1).pow(2)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        });
        let mut handles = vec![NodeHandle::new(0); widths.len()];
        for i in order {
            let (shape, size) = (ShapeKind::new_box(""), Point::new(widths[i], 20.0));
            let mut element = Element::create(shape, StyleAttr::simple(), TopToBottom, size);
            element.pos = Position::new(Point::zero(), size, Point::zero(), Point::new(18.0, 60.0));
            handles[i] = graph.add_node(element);
        }
        for &[upper, middle, lower] in paths {
            graph.add_edge(Arrow::default(), handles[upper], handles[middle]);
            graph.add_edge(Arrow::default(), handles[middle], handles[lower]);
        }
        graph.do_it(false, false, false, &mut SVGWriter::new());

        let spot = |node| Spot { row: graph.dag.level(node), x: graph.pos(node).center().x };
        let path = |&[_, middle, _]: &[usize; 3]| {
            let walk = |next: fn(&VisualGraph, NodeHandle) -> &Vec<NodeHandle>| {
                let goes_on = |node| node == handles[middle] || graph.is_connector(node);
                let step = |&node: &NodeHandle| goes_on(node).then(|| next(&graph, node)[0]);
                std::iter::successors(Some(handles[middle]), step).map(spot).collect::<Vec<_>>()
            };
            let (up, down) = (walk(VisualGraph::preds), walk(VisualGraph::succ));
            up.into_iter().rev().chain(down.into_iter().skip(1)).collect()
        };
        Self {
            boxes: handles.iter().copied().map(spot).collect(),
            paths: paths.iter().map(path).collect(),
        }
    }

    /// Every move of a path from one row to the next.
    pub fn steps(&self) -> impl Iterator<Item = (Spot, Spot)> {
        self.paths.iter().flat_map(|path| path.windows(2).map(|pair| (pair[0], pair[1])))
    }

    /// The sideways travel of all paths in pixels, with a crossing counted as 200.
    fn untidiness(&self) -> f64 {
        let cost = |(a, b): (Spot, Spot)| {
            let crosses = |&(c, d): &(Spot, Spot)| a.row == c.row && a.x < c.x && b.x > d.x;
            (a.x - b.x).abs() + 200.0 * self.steps().filter(crosses).count() as f64
        };
        self.steps().map(cost).sum()
    }
}
