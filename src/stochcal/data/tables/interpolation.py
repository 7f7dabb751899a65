"""Linear interpolation from the nodes of a grid to points, as a sparse matrix."""

import numpy as np
import pandas as pd
from scipy import sparse

from stochcal.core.arrays import Flags, Floats, Integers

# Point, node and weight. The weights of a point outside the grid sum to less than 1.
Weights = tuple[Integers, Integers, Floats]


def interpolation_weights(nodes: Floats, points: Floats) -> Weights:
    """Exact matches first; then along the grid's lines if it has any, else on simplices."""
    if nodes.shape[1] == 0:
        return np.arange(len(points)), np.zeros(len(points), int), np.ones(len(points))
    match = _index(nodes).get_indexer(_index(points))
    exact, rest = np.flatnonzero(match >= 0), np.flatnonzero(match < 0)
    parts: list[Weights] = [(exact, match[exact], np.ones(len(exact)))]
    if len(rest) and len(nodes) > 1:
        point, node, weight = _between(nodes, points[rest])
        parts.append((rest[point], node, weight))
    return joined(parts)


def or_nearest(weights: Weights, nodes: Floats, points: Floats) -> Weights:
    """Give each point outside its nearest node, unless it differs on an axis where none do."""
    from scipy.spatial import KDTree

    span, (point, node, weight) = np.ptp(nodes, axis=0), weights
    outside = as_matrix(weights, (len(points), len(nodes)))[1]
    moved = np.flatnonzero(outside & (points == nodes[0])[:, span == 0].all(axis=1))
    if not len(moved):
        return weights
    unit, kept = np.where(span > 0, span, 1), ~outside[point]
    nearest = KDTree(nodes / unit).query(points[moved] / unit)[1]
    return joined([(point[kept], node[kept], weight[kept]), (moved, nearest, np.ones(len(moved)))])


def joined(parts: list[Weights]) -> Weights:
    point, node, weight = (np.concatenate(each) for each in zip(*parts, strict=True))
    return point[weight > 0], node[weight > 0], weight[weight > 0]


def as_matrix(weights: Weights, shape: tuple[int, int]) -> tuple[sparse.csr_array, Flags]:
    """Points × nodes, and which points lie outside the grid."""
    point, node, weight = weights
    matrix = sparse.csr_array((weight, (point, node)), shape=shape)
    return matrix, abs(matrix.sum(axis=1) - 1) > 1e-9


def _index(rows: Floats) -> pd.Index:
    return pd.MultiIndex.from_arrays(list(rows.T + 0.0))  # adding 0 makes -0.0 into 0.0


def _between(nodes: Floats, points: Floats) -> Weights:
    if nodes.shape[1] == 1:
        return _on_line(nodes[:, 0], points[:, 0])
    for axis in reversed(range(nodes.shape[1])):
        lines, line_of_node = np.unique(np.delete(nodes, axis, 1), axis=0, return_inverse=True)
        if 2 * len(lines) <= len(nodes):
            across = interpolation_weights(lines, np.delete(points, axis, 1))
            return _along_lines(nodes[:, axis], line_of_node.ravel(), points[:, axis], across)
    return _on_simplices(nodes, points)


def _on_line(knots: Floats, x: Floats) -> Weights:
    order = np.argsort(knots)
    knots = knots[order]
    inside = np.flatnonzero((x >= knots[0]) & (x <= knots[-1]))
    if len(knots) == 1:
        return inside, np.zeros(len(inside), int), np.ones(len(inside))
    left = np.minimum(np.searchsorted(knots, x[inside], side="right"), len(knots) - 1) - 1
    share = (x[inside] - knots[left]) / (knots[left + 1] - knots[left])
    return joined([(inside, order[left], 1 - share), (inside, order[left + 1], share)])


def _along_lines(knots: Floats, line_of_node: Integers, x: Floats, across: Weights) -> Weights:
    """Each line has its own knots, so the grid may be ragged along them."""
    point, line, weight = across
    nodes_of = pd.Series(line_of_node).groupby(line_of_node).indices
    parts = [(point[:0], line[:0], weight[:0])]
    for each, uses in pd.Series(line).groupby(line).indices.items():
        use, node, share = _on_line(knots[nodes_of[each]], x[point[uses]])
        parts.append((point[uses][use], nodes_of[each][node], weight[uses][use] * share))
    return joined(parts)


def _on_simplices(nodes: Floats, points: Floats) -> Weights:
    from scipy.spatial import Delaunay

    centre, span = nodes.mean(axis=0), np.ptp(nodes, axis=0)
    nodes, points = ((each - centre) / np.where(span > 0, span, 1) for each in (nodes, points))
    # Nodes may fill only a line or a plane, as when both day and date are coordinates.
    _, sizes, directions = np.linalg.svd(nodes, full_matrices=False)
    basis = directions[sizes > 1e-9 * sizes[0]].T
    flat = np.flatnonzero(abs(points - points @ basis @ basis.T).max(axis=1) < 1e-6)
    nodes, points = nodes @ basis, points[flat] @ basis
    if basis.shape[1] == 1:
        point, node, weight = _on_line(nodes[:, 0], points[:, 0])
        return flat[point], node, weight
    mesh = Delaunay(nodes)
    simplex = mesh.find_simplex(points, tol=1e-10)
    inside = np.flatnonzero(simplex >= 0)
    transform = mesh.transform[simplex[inside]]
    shares = np.einsum("pij,pj->pi", transform[:, :-1], points[inside] - transform[:, -1])
    shares = np.column_stack([shares, 1 - shares.sum(axis=1)]).clip(0)
    corners = mesh.simplices[simplex[inside]]
    return np.repeat(flat[inside], corners.shape[1]), corners.ravel(), shares.ravel()
