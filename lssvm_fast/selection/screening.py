"""Computes each feature's evidence of relevance, in rounds of tests.

The evidence is the feature's largest -log p, less the log of the number of tests that it had.
The first round tests the target. Each later round tests the residuals of an LS-SVM on the
features discovered so far, so that a strong feature cannot mask a weak one.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import special, stats

from .._typing import Array
from ..parallel.threads import parallel_for, track_progress
from .column_blocks import split_columns
from .interaction_tests import Products, search_pairs, search_triples
from .kernel_alignment import maximize_alignment
from .kernel_tests import BLOCK_ROWS, KernelTest, run_kernel_tests
from .polynomials import compute_weight_fractions, normalize_functions, stack_polynomials
from .proxy_model import compute_loo_residuals, compute_losses
from .sample import Sample
from .univariate_tests import run_category_test, run_polynomial_tests, whiten_residuals

MAX_ROUNDS = 4
FALSE_DISCOVERY_RATE = 0.1
SIGNIFICANCE_LEVEL = 0.01

# A trend is the most common signal, so each other kind of test counts as five tests.
NONLINEAR_PENALTY = math.log(5)
LATER_ROUND_PENALTY = math.log(2)

# After the penalties, all tests of one column are equivalent to about this many.
EFFECTIVE_TEST_COUNT = 3

# The expensive searches use only the most promising features.
SHORTLIST_SIZE = 128
MAX_GROUP_SIZE = 6
MAX_GROUPS_PER_SEARCH = 4

# No single feature or pair indicates a triple, so up to this count all triples are searched.
MAX_EXHAUSTIVE_FEATURES = 256

MAX_KERNEL_ROWS = 4 * BLOCK_ROWS
MAX_ALIGNED_OUTPUTS = 4

# The LS-SVM whose residuals the later rounds test.
MODEL_GAMMA_SUM = 0.5
MODEL_CS = (1.0, 10.0, 100.0)
MODEL_RANK = 256


def argsort_descending(values: Array) -> Array:
    """Return the indices from the largest value to the smallest, with ties in index order."""
    return np.argsort(-values, kind="stable")


class Screening:
    """The evidence for each feature of a sample, and the groups that are relevant only jointly.

    `prior_evidence` comes from tests outside the sample, `penalties` is subtracted from each
    feature's results, and `column_count` counts the candidate columns of the whole table.
    """

    def __init__(
        self, sample: Sample, prior_evidence: Array, penalties: Array, column_count: int
    ) -> None:
        self.evidence = prior_evidence.copy()
        self.groups: list[tuple[int, ...]] = []
        self.certainty_threshold = math.log(
            EFFECTIVE_TEST_COUNT * column_count / SIGNIFICANCE_LEVEL
        )
        self._sample = sample
        self._column_count = column_count
        self._modeled = np.empty(0, np.int64)
        self._round_penalty = 0.0
        # A category's feature is derived from the target, so only the category test is valid.
        self._penalties = penalties.copy()
        self._penalties[list(sample.level_codes)] = np.inf

        with track_progress("Rounds of tests") as advance:
            self.gamma, self.iteration_count = self._run_round(sample)
            advance(1)
            self._round_penalty = LATER_ROUND_PENALTY
            for _ in range(MAX_ROUNDS - 1):
                is_new = self.evidence > self.certainty_threshold
                is_new[self._modeled] = False
                if len(self._modeled) and not is_new.any():
                    break
                self._modeled = self.list_discoveries()
                if len(self._modeled) in (0, len(self.evidence)):
                    break
                self._run_round(replace(sample, outputs=self._compute_residuals()))
                advance(1)

    def list_discoveries(self, false_discovery_rate: float = FALSE_DISCOVERY_RATE) -> Array:
        """Return the features that pass the Benjamini-Hochberg procedure, strongest first."""
        order = argsort_descending(self.evidence)
        tests_per_feature = EFFECTIVE_TEST_COUNT * self._column_count / len(order)
        pvalues = np.minimum(tests_per_feature * np.exp(-self.evidence[order]), 1)
        if pvalues[0] > false_discovery_rate:  # saves SciPy's overhead, which a tiny fit notices
            return order[:0]
        adjusted = np.atleast_1d(stats.false_discovery_control(pvalues))
        return order[adjusted <= false_discovery_rate]

    def compute_inherited_evidence(self, discoveries: Array) -> Array:
        """Return, for each feature, the best evidence of another discovery correlated with it."""
        sample = self._sample.subsample(MAX_KERNEL_ROWS)
        discoveries = discoveries[:SHORTLIST_SIZE]
        fractions = compute_weight_fractions(sample.weights)
        weighted = normalize_functions(sample.ranks[:, discoveries], fractions) * fractions[:, None]
        squared_weighted = np.square(weighted)
        test_count = max(1, len(discoveries)) * self._column_count
        threshold = special.chdtri(1, FALSE_DISCOVERY_RATE / test_count)
        is_correlated = np.empty((len(discoveries), len(self.evidence)), bool)

        def test_block(block: slice) -> None:
            Z = normalize_functions(np.array(sample.ranks[:, block]), fractions)
            # Rare values inflate the variance of a correlation.
            variances = np.maximum(squared_weighted.T @ np.square(Z), fractions @ fractions)
            is_correlated[:, block] = np.square(weighted.T @ Z) > threshold * variances

        work = sample.ranks.size * (100 + 2 * len(discoveries))
        parallel_for(test_block, split_columns(*sample.ranks.shape), work)
        is_correlated[np.arange(len(discoveries)), discoveries] = False
        return np.max(is_correlated * self.evidence[discoveries, None], axis=0, initial=0)

    def _record_evidence(self, features: Array, evidence: Array) -> None:
        penalties = self._penalties[features] + self._round_penalty
        np.maximum.at(self.evidence, features, evidence - penalties)

    def _record_group(self, members: Array, evidence: float) -> None:
        group = tuple(sorted(members.tolist()))
        if evidence > self.certainty_threshold and group not in self.groups:
            self.groups.append(group)

    def _record_products(self, features: Array, products: Products, variant_count: int = 1) -> None:
        members = features[products.members]
        product_order = members.shape[1]
        test_count = variant_count * max(1, math.comb(self._candidate_count - 1, product_order - 1))
        evidence = products.neg_log_pvalues - math.log(test_count) - NONLINEAR_PENALTY
        self._record_evidence(members.ravel(), np.repeat(evidence, product_order))
        for index in argsort_descending(evidence)[:MAX_GROUPS_PER_SEARCH]:
            self._record_group(members[index], evidence[index])

    @property
    def _candidate_count(self) -> int:
        return max(self._column_count, len(self.evidence))

    def _compute_residuals(self) -> Array:
        """Return the leave-one-out residuals of the target under the modeled features."""
        sample = self._sample
        Z = sample.ranks[:, self._modeled]
        residuals = compute_loo_residuals(
            Z, sample.outputs, sample.weights, MODEL_GAMMA_SUM, MODEL_CS, MODEL_RANK
        )
        return residuals[np.argmin(compute_losses(residuals) @ sample.weights)]

    def _run_round(self, sample: Sample) -> tuple[Array, int]:
        """Test `sample.outputs`; return the gamma that aligns with them, and its iterations."""
        R = whiten_residuals(sample.outputs, sample.weights)
        priorities = self._test_single_features(sample, R)
        shortlist = self._test_products(sample, R, priorities)

        sample = sample.subsample(MAX_KERNEL_ROWS)
        target = sample.target
        if len(self._modeled):
            directions = whiten_residuals(sample.outputs, sample.weights)[:, :MAX_ALIGNED_OUTPUTS]
            target = directions / sample.weights[:, None]
        gamma = np.zeros(len(self.evidence))
        gamma[shortlist], iteration_count = maximize_alignment(
            sample.ranks, shortlist, target, sample.weights
        )
        self._test_under_kernel(sample, gamma)
        return gamma, iteration_count

    def _test_single_features(self, sample: Sample, R: Array) -> Array:
        """Run the univariate tests, and return each feature's priority for the shortlist."""
        results = run_polynomial_tests(sample.ranks, sample.weights, R)
        penalized = results - NONLINEAR_PENALTY * np.arange(len(results))[:, None]
        self._record_evidence(np.arange(len(self.evidence)), penalized.max(axis=0))
        priorities = results[:2].max(axis=0)
        for feature, codes in sample.level_codes.items():
            priorities[feature] = run_category_test(codes, sample.weights, R)
            evidence = priorities[feature] - self._round_penalty
            self.evidence[feature] = max(self.evidence[feature], evidence)
        return priorities

    def _test_products(self, sample: Sample, R: Array, priorities: Array) -> Array:
        """Search pairs and triples, and return the shortlist."""
        weights = sample.weights
        features = np.arange(len(self.evidence))
        if len(features) < 2:
            return features
        pairs = search_pairs(sample.ranks, weights, R)
        self._record_products(features, pairs)
        pair_priorities = pairs.neg_log_pvalues - math.log(len(features) - 1)
        np.maximum.at(priorities, pairs.members.ravel(), np.repeat(pair_priorities, 2))
        priorities[self._modeled[: SHORTLIST_SIZE // 2]] = np.inf
        shortlist = np.sort(argsort_descending(priorities)[:SHORTLIST_SIZE])
        ranks = sample.ranks if len(shortlist) == len(features) else sample.ranks[:, shortlist]

        cubics = stack_polynomials(ranks, weights, degree=3, limit=3)
        pairs = search_pairs(cubics, weights, R, group_size=3)
        self._record_products(np.repeat(shortlist, 3), pairs, variant_count=9)
        if len(features) > MAX_EXHAUSTIVE_FEATURES:
            self._record_products(shortlist, search_triples(ranks, weights, R))
        elif len(features) >= 3:
            self._record_products(features, search_triples(sample.ranks, weights, R))
        return shortlist

    def _test_under_kernel(self, sample: Sample, gamma: Array) -> None:
        """Test the features with gamma 0, and each leading feature without its own gamma."""
        active, inactive = np.split(argsort_descending(gamma), [np.count_nonzero(gamma)])
        leading = active[:MAX_GROUP_SIZE]
        tests = []
        penalties = []
        if len(active) and len(inactive):
            tests.append(KernelTest(gamma, inactive, degree=1))
            penalties.append(NONLINEAR_PENALTY)

        # Gamma was fitted to these rows, so each undiscovered partner multiplies the test count.
        is_undiscovered = np.ones(len(gamma), bool)
        is_undiscovered[self.list_discoveries()] = False
        for feature in leading:
            if len(active) == 1 or self.evidence[feature] > self.certainty_threshold:
                continue
            partner_gamma = gamma.copy()
            partner_gamma[feature] = 0
            partner_count = is_undiscovered @ np.minimum(1, partner_gamma / gamma[feature])
            tests.append(KernelTest(partner_gamma, np.array([feature]), degree=3))
            log_choices = partner_count * math.log(self._candidate_count) / 2
            penalties.append(NONLINEAR_PENALTY + log_choices)

        results = run_kernel_tests(sample, tests)
        for test, result, penalty in zip(tests, results, penalties, strict=True):
            self._record_evidence(test.features, result - penalty)
        leading = leading[self.evidence[leading] > self.certainty_threshold]
        if len(leading) > 1:
            self._record_group(leading, self.evidence[leading].min())
