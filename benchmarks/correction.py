"""Coverage of the corrected intervals, in simulated studies whose model errs more in one condition.

Run `python -m benchmarks.correction`.
"""

import numpy as np
import pandas as pd

from fera_pipeline.studies.agreement import sampling
from fera_pipeline.studies.agreement.prediction_powered import (
    Cells,
    estimate_difference,
    estimate_share,
)

PARTICIPANT_COUNT, SEGMENT_COUNT, CODED_SHARE = 30, 40, 0.1
SHARES = np.array([0.30, 0.20])
FALSE_POSITIVE_RATES, FALSE_NEGATIVE_RATES = np.array([0.10, 0.02]), np.array([0.08, 0.08])


def simulate_study(rng: np.random.Generator, is_enriched: bool) -> list[tuple]:
    """Rows of method, quantity, whether the interval covers the truth, and its width."""
    shape = (2, PARTICIPANT_COUNT, SEGMENT_COUNT)
    expressiveness, error_scale = rng.uniform(0.4, 1.6, (2, PARTICIPANT_COUNT, 1))
    # An AU fills a whole segment or none of it, which is the hardest case for a sample.
    truth = rng.random(shape) < SHARES[:, None, None] * expressiveness
    rates = np.where(
        truth, FALSE_NEGATIVE_RATES[:, None, None], FALSE_POSITIVE_RATES[:, None, None]
    )
    predicted = truth ^ (rng.random(shape) < rates * error_scale)
    strata, durations = np.arange(truth.size) // SEGMENT_COUNT, np.ones(truth.size)
    shares, seconds = predicted.reshape(-1, 1) * is_enriched, CODED_SHARE * truth.size
    probabilities = sampling.compute_probabilities(strata, durations, seconds, shares)
    drawn = sampling.draw_indices(strata, probabilities, rng)
    weights = np.bincount(drawn, 1 / probabilities[drawn], truth.size).reshape(shape)
    ones, zeros = np.ones(shape), np.zeros(shape)
    methods = {
        "corrected": (predicted, weights, weights * (1.0 * truth - predicted)),
        "model alone": (predicted, ones, zeros),
        "coded sample alone": (zeros, weights, weights * truth),
    }
    rows = []
    for method, terms in methods.items():
        first, second = (Cells(*cells) for cells in np.mean(terms, axis=-1).swapaxes(0, 1))
        for quantity, estimate, expected in (
            ("share", estimate_share(first), SHARES[0]),
            ("contrast", estimate_difference(first, second, is_paired=True), SHARES[0] - SHARES[1]),
        ):
            low, high = estimate.interval
            rows.append((method, quantity, low <= expected <= high, high - low))
    return rows


def measure_coverage(study_count: int, is_enriched: bool) -> pd.DataFrame:
    """The `coverage` and mean `width` of the 95% intervals, by method and quantity."""
    rng = np.random.default_rng(0)
    rows = [row for _ in range(study_count) for row in simulate_study(rng, is_enriched)]
    table = pd.DataFrame(rows, columns=["method", "quantity", "coverage", "width"])
    return table.groupby(["method", "quantity"]).mean()


if __name__ == "__main__":
    for is_enriched in (False, True):
        print(f"{is_enriched=}", measure_coverage(4000, is_enriched).round(3), sep="\n")
