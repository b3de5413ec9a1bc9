//! Places a graph with no cycle in columns, so that every edge runs from left to right.
//!
//! An edge that passes a column takes a thin slot in it, and so never runs behind a box. Sweeps
//! back and forth then move each slot towards its neighbours.

pub(super) const BOX_WIDTH: f64 = 176.0;
pub(super) const BOX_HEIGHT: f64 = 68.0;
pub(super) const COLUMN_GAP: f64 = 80.0;
const ROW_GAP: f64 = 14.0;
const PASSAGE_HEIGHT: f64 = 8.0;
/// No one could read a picture with more.
const MOST_SLOTS: usize = 2000;

/// The middle of a slot's left side.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Point {
    pub(super) x: f64,
    pub(super) y: f64,
}

#[derive(Debug)]
pub(super) struct Layout {
    pub(super) boxes: Vec<Point>,
    /// For each edge, its slots from the first box to the last.
    pub(super) routes: Vec<Vec<Point>>,
    pub(super) width: f64,
    pub(super) height: f64,
}

struct Cell {
    column: usize,
    height: f64,
    y: f64,
    before: Vec<usize>,
    after: Vec<usize>,
}

/// None if the graph is too large to draw, or has a cycle.
pub(super) fn lay_out(boxes: usize, edges: &[(usize, usize)]) -> Option<Layout> {
    if boxes + edges.len() > MOST_SLOTS {
        return None;
    }
    let slot = |column, height| Cell { column, height, y: 0.0, before: vec![], after: vec![] };
    let mut slots: Vec<_> =
        columns_of(boxes, edges)?.into_iter().map(|column| slot(column, BOX_HEIGHT)).collect();
    let mut routes = Vec::new();
    for &(from, to) in edges {
        let mut route = vec![from];
        for column in slots[from].column + 1..slots[to].column {
            route.push(slots.len());
            slots.push(slot(column, PASSAGE_HEIGHT));
        }
        route.push(to);
        for pair in route.windows(2) {
            slots[pair[0]].after.push(pair[1]);
            slots[pair[1]].before.push(pair[0]);
        }
        routes.push(route);
        if slots.len() > MOST_SLOTS {
            return None;
        }
    }

    let mut columns = vec![Vec::new(); slots.iter().map(|slot| slot.column + 1).max()?];
    for (index, slot) in slots.iter().enumerate() {
        columns[slot.column].push(index);
    }
    for sweep in 0..5 {
        for column in &mut columns {
            settle(&mut slots, column, sweep % 2 == 0);
        }
        columns.reverse();
    }

    let top = slots.iter().map(|slot| slot.y - slot.height / 2.0).fold(f64::MAX, f64::min);
    let bottom = slots.iter().map(|slot| slot.y + slot.height / 2.0).fold(f64::MIN, f64::max);
    let point = |index: usize| Point {
        x: slots[index].column as f64 * (BOX_WIDTH + COLUMN_GAP),
        y: (slots[index].y - top).round(),
    };
    Some(Layout {
        boxes: (0..boxes).map(point).collect(),
        routes: routes.into_iter().map(|route| route.into_iter().map(point).collect()).collect(),
        width: columns.len() as f64 * (BOX_WIDTH + COLUMN_GAP) - COLUMN_GAP,
        height: (bottom - top).ceil(),
    })
}

/// Each box comes just after its furthest input. One with no input comes just before its first use.
fn columns_of(boxes: usize, edges: &[(usize, usize)]) -> Option<Vec<usize>> {
    let mut columns = vec![0; boxes];
    let mut moved = true;
    while std::mem::take(&mut moved) {
        for &(from, to) in edges {
            if columns[to] <= columns[from] {
                (columns[to], moved) = (columns[from] + 1, true);
                if columns[to] >= boxes {
                    return None;
                }
            }
        }
    }
    let place = |index: usize| {
        let uses = edges.iter().filter(|(from, _)| *from == index).map(|(_, to)| columns[*to] - 1);
        if columns[index] == 0 { uses.min().unwrap_or(0) } else { columns[index] }
    };
    Some((0..boxes).map(place).collect())
}

/// Puts each slot of a column as near the middle of its neighbours on one side as the rest allow.
fn settle(slots: &mut [Cell], column: &mut [usize], by_inputs: bool) {
    for &index in &*column {
        let neighbours = if by_inputs { &slots[index].before } else { &slots[index].after };
        if !neighbours.is_empty() {
            let sum: f64 = neighbours.iter().map(|&neighbour| slots[neighbour].y).sum();
            slots[index].y = sum / neighbours.len() as f64;
        }
    }
    column.sort_by(|&a, &b| slots[a].y.total_cmp(&slots[b].y));

    // Slots that would overlap move as one block, by the mean of the shifts that each would like.
    let mut blocks: Vec<(f64, usize)> = Vec::new();
    let mut stacked = 0.0;
    for &index in &*column {
        let packed_y = stacked + slots[index].height / 2.0;
        let (mut shifts, mut size) = (slots[index].y - packed_y, 1);
        while let Some(above) = blocks.pop_if(|it| it.0 / it.1 as f64 > shifts / size as f64) {
            (shifts, size) = (shifts + above.0, size + above.1);
        }
        blocks.push((shifts, size));
        slots[index].y = packed_y;
        stacked += slots[index].height + ROW_GAP;
    }
    let shifts =
        blocks.iter().flat_map(|&(sum, size)| std::iter::repeat_n(sum / size as f64, size));
    for (&index, shift) in column.iter().zip(shifts) {
        slots[index].y += shift;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_box_hides_another_or_an_edge() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let boxes = random.usize(2..20);
            let edge = |_| {
                let to = random.usize(1..boxes);
                (random.usize(..to), to)
            };
            let edges: Vec<_> = (0..boxes + 3).map(edge).collect();
            let layout = lay_out(boxes, &edges).unwrap();
            let near = |a: &Point, b: &Point, distance| a.x == b.x && (a.y - b.y).abs() < distance;
            for a in &layout.boxes {
                assert_eq!(layout.boxes.iter().filter(|b| near(a, b, BOX_HEIGHT)).count(), 1);
                assert!(a.y >= BOX_HEIGHT / 2.0 && a.y + BOX_HEIGHT / 2.0 <= layout.height);
            }
            for route in &layout.routes {
                assert!(route.windows(2).all(|it| it[1].x - it[0].x == BOX_WIDTH + COLUMN_GAP));
                let mut passages = route[1..route.len() - 1].iter();
                assert!(passages.all(|a| !layout.boxes.iter().any(|b| near(
                    a,
                    b,
                    BOX_HEIGHT / 2.0
                ))));
            }
        }
    }

    #[test]
    fn a_chain_is_straight_and_what_cannot_be_drawn_is_refused() {
        let chain = lay_out(3, &[(2, 0), (1, 2)]).unwrap();
        assert_eq!(chain.height, BOX_HEIGHT);
        assert!(lay_out(2, &[(0, 1), (1, 0)]).is_none());
        let ladder: Vec<_> = (1..100).flat_map(|to| [(to - 1, to), (0, to)]).collect();
        assert!(lay_out(100, &ladder).is_none());
    }
}
