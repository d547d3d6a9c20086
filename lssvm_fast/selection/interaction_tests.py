"""Searches every pair and every triple of features for a product that explains the residuals.

The sums Σ_i r_i x_ia x_ib for all pairs are one matrix product, Xᵀ diag(r) X. Those for
triples are one such product for each last feature.
"""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..parallel.block_sizes import BUFFER_ELEMENTS, compute_block_length
from ..parallel.threads import parallel_for, split_range
from .column_blocks import map_column_blocks, split_columns
from .polynomials import compute_weight_fractions, normalize_functions
from .univariate_tests import compute_chi_squares, compute_leverages, compute_neg_log_pvalue

# The multiply-adds that one search may take; it uses fewer outputs, then fewer rows, to fit.
MAX_SEARCH_WORK = 2e9
MIN_SEARCH_ROWS = 1024

# The strongest products of a search are tested on all rows.
MAX_CANDIDATES = 128

# A task of the pair search multiplies one strip of columns by all columns before its end.
MIN_STRIP_COLUMNS = 24
MAX_STRIP_COLUMNS = 128


class Products(NamedTuple):
    """The features in each product, and the result of its test."""

    members: Array
    neg_log_pvalues: Array


def _subsample_rows(functions: Array, R: Array, product_count: float) -> tuple[Array, Array]:
    """Reduce the rows and outputs to `MAX_SEARCH_WORK`, keeping the largest residuals."""
    row_count, column_count = functions.shape
    R = R[:, : max(1, int(MAX_SEARCH_WORK / (product_count * row_count)))]
    max_rows = max(MIN_SEARCH_ROWS, int(MAX_SEARCH_WORK / product_count))
    rows: Array | slice = slice(None)
    if max_rows < row_count:
        # Residuals of similar magnitude, as with balanced classes, must not be split by sign.
        exponents = np.log2(np.maximum(row_count * R[:, 0] ** 2, 2)).astype(np.int8)
        rows = np.argsort(-exponents, kind="stable")[:max_rows]
    R = R[rows]

    def center_block(block: slice) -> Array:
        values = functions[:, block][rows]
        return values - values.mean(axis=0)

    return map_column_blocks(center_block, (len(R), column_count)), R - R.mean(axis=0)


def _compute_squared_sums(left: Array, right: Array, R: Array) -> Array:
    """Return Σ_c (Σ_i R_ic left_ia right_ib)² for each a and b."""
    row_count, output_count = R.shape
    weighted = (left.T[None] * np.ascontiguousarray(R.T)[:, None]).reshape(-1, row_count)
    sums = (weighted @ right).reshape(output_count, left.shape[1], -1)
    np.square(sums, out=sums)
    return sums[0] if output_count == 1 else sums.sum(axis=0)


def _orthogonalize_products(factors: list[Array], fractions: Array) -> Array:
    """Multiply the factors, and subtract the projection on all products of fewer factors.

    Otherwise a nearly constant feature would inherit the evidence of its partners.
    """
    row_count, product_count = factors[0].shape
    terms = np.empty((product_count, 2 ** len(factors), row_count), np.float32)
    terms[:, 0] = 1
    for index, factor in enumerate(factors):
        count = 2**index
        np.multiply(terms[:, :count], factor.T[:, None], out=terms[:, count : 2 * count])
    products = normalize_functions(terms[:, -1].T, fractions)
    lower_terms = terms[:, :-1]
    moments = (lower_terms * fractions) @ terms.transpose(0, 2, 1)
    grams = moments[:, :, :-1] + 1e-5 * np.eye(lower_terms.shape[1])
    slopes = np.linalg.solve(grams, moments[:, :, -1:]).astype(np.float32)
    projections = (slopes.transpose(0, 2, 1) @ lower_terms)[:, 0]
    return normalize_functions(products - projections.T, fractions, 1e-2)


def _test_candidates(
    candidates: Array, strengths: Array, functions: Array, weights: Array, R: Array
) -> Products:
    """Test the strongest candidates, at most one for each last member, on all rows."""
    order = np.argsort(-strengths, kind="stable")[: np.count_nonzero(strengths > 0)]
    first_indices = np.unique(candidates[order, -1], return_index=True)[1]
    strongest = order[np.sort(first_indices)[:MAX_CANDIDATES]]
    distinct = sorted(set(map(tuple, np.sort(candidates[strongest], axis=1).tolist())))
    members = np.array(distinct, np.int64).reshape(-1, candidates.shape[1])
    fractions = compute_weight_fractions(weights)
    leverages = compute_leverages(R)
    statistics = np.zeros(len(members))

    def test_block(block: slice) -> None:
        factors = [normalize_functions(functions[:, i], fractions) for i in members[block].T]
        products = _orthogonalize_products(factors, fractions)
        statistics[block] = compute_chi_squares(products, R, leverages, 0)

    row_count = len(functions)
    blocks = split_columns(2 * row_count, len(members))
    parallel_for(test_block, blocks, 1000 * row_count * len(members))
    return Products(members, compute_neg_log_pvalue(statistics, R.shape[1]))


def search_pairs(functions: Array, weights: Array, R: Array, group_size: int = 1) -> Products:
    """Find each column's best partner outside its own group of `group_size` adjacent columns."""
    column_count = functions.shape[1]
    Z, outputs = _subsample_rows(functions, R, column_count**2 / 2)
    max_width = compute_block_length(outputs.size, block_elements=BUFFER_ELEMENTS)
    width = min(max_width, int(np.clip(column_count // 8, MIN_STRIP_COLUMNS, MAX_STRIP_COLUMNS)))
    strips = split_range(column_count, group_size * max(1, width // group_size))
    results: dict[int, tuple[Array, Array]] = {}

    def search_strip(strip: slice) -> None:
        sums = _compute_squared_sums(Z[:, strip], Z[:, : strip.stop], outputs)
        own = np.arange(strip.start, strip.stop)
        sums[:, strip] *= own[:, None] // group_size != own // group_size
        own_pairs = np.column_stack([sums.argmax(axis=1), own])
        # An argmax along axis 0 is slow, so only possible candidates get one.
        maxima = sums.max(axis=0)
        others = np.argpartition(-maxima, min(MAX_CANDIDATES, strip.stop) - 1)[:MAX_CANDIDATES]
        other_pairs = np.column_stack([own[sums.take(others, axis=1).argmax(axis=0)], others])
        strengths = np.concatenate([sums[own - strip.start, own_pairs[:, 0]], maxima[others]])
        results[strip.start] = np.vstack([own_pairs, other_pairs]), strengths

    parallel_for(search_strip, strips[::-1], outputs.size * column_count**2)
    pairs, strengths = zip(*(results[strip.start] for strip in strips), strict=True)
    return _test_candidates(np.vstack(pairs), np.concatenate(strengths), functions, weights, R)


def search_triples(ranks: Array, weights: Array, R: Array) -> Products:
    """Find each column's best two partners among the columns before it."""
    column_count = ranks.shape[1]
    Z, outputs = _subsample_rows(ranks, R, column_count**3)
    is_pair = np.tri(column_count, k=-1, dtype=np.float32)
    triples = np.zeros((column_count, 3), np.int64)
    strengths = np.zeros(column_count)

    def search_partners(last: int) -> None:
        sums = _compute_squared_sums(Z[:, :last], Z[:, :last], outputs * Z[:, last, None])
        sums *= is_pair[:last, :last]
        best = int(sums.argmax())
        triples[last] = *divmod(best, last), last
        strengths[last] = sums.flat[best]

    work = outputs.size * column_count**3 / 3
    parallel_for(search_partners, range(column_count - 1, 1, -1), work)
    return _test_candidates(triples, strengths, ranks, weights, R)
