"""How far each neuron trusts the network over its LN model."""

import numpy as np
from scipy import special

BLOCKS = 32  # of the validation frames, whose sums give the standard errors
SHARES = np.linspace(0, 1, 11)
EXTRA_NEURONS, ROUNDS = 2, 30  # the prior counts so many more neurons, spread over all the shares
LEANING = 2.0  # log odds for the simpler model, which decide where the two predict alike
NOISE_FLOOR = 0.3  # of the mean rate


def network_shares(ensemble: np.ndarray, linear: np.ndarray, responses: np.ndarray, rectified: bool) -> np.ndarray:
    """(neurons,) from 0 to 1: posterior means from least squares on these (frames, neurons).

    The prior is learned from the population, which may hold both LN cells and others.
    """
    products, squares = np.zeros((2, BLOCKS, responses.shape[1]))
    least, mean = np.minimum(ensemble.min(0), linear.min(0)), linear.mean(0, dtype=float)
    for block, rows in enumerate(np.array_split(np.arange(len(responses)), BLOCKS)):
        errors = responses[rows].astype(float) - linear[rows]
        changes = (ensemble[rows].astype(float) - linear[rows]) * ~np.isnan(errors)
        if rectified:  # the noise grows with the rate
            noise = np.sqrt((ensemble[rows] + linear[rows]) / 2 - least + NOISE_FLOOR * np.abs(mean - least) + 1e-30)
            errors, changes = errors / noise, changes / noise
        products[block], squares[block] = np.nansum(errors * changes, axis=0), np.square(changes).sum(0)
    total = np.where(known := squares.sum(0) > 0, squares.sum(0), 1)
    estimates = products.sum(0) / total
    variances = np.where(known, np.square(products - estimates * squares).sum(0) / total**2 + 1e-6, np.inf)
    log_likelihoods, prior = -((estimates[:, None] - SHARES) ** 2) / (2 * variances[:, None]), np.ones(len(SHARES))
    for _ in range(ROUNDS):
        posteriors = special.softmax(log_likelihoods + np.log(prior), axis=1)
        prior = posteriors[known].sum(0) + EXTRA_NEURONS / len(SHARES)
    return special.softmax(log_likelihoods + np.log(prior) - LEANING * SHARES, axis=1) @ SHARES
