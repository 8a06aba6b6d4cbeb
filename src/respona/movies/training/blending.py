"""How far each neuron trusts the network over its LN model."""

import numpy as np

BLOCKS = 16  # of the validation frames, whose sums give the standard errors
LEAST_SPREAD = 0.15  # of the prior on the shares, since one kind of cell may be rare


def network_shares(ensemble: np.ndarray, linear: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """(neurons,) from 0 to 1: least squares on these (frames, neurons), shrunk toward the population's share."""
    products, squares = np.zeros((2, BLOCKS, responses.shape[1]))
    for block, rows in enumerate(np.array_split(np.arange(len(responses)), BLOCKS)):
        errors = responses[rows].astype(float) - linear[rows]
        changes = (ensemble[rows].astype(float) - linear[rows]) * ~np.isnan(errors)
        products[block], squares[block] = np.nansum(errors * changes, axis=0), np.square(changes).sum(0)
    if not (known := squares.sum(0) > 0).any():
        return np.ones(len(known))
    total = np.where(known, squares.sum(0), 1)
    estimates = products.sum(0) / total
    variances = np.where(known, np.square(products - estimates * squares).sum(0) / total**2, np.inf)
    usual = np.median(estimates[known].clip(0, 1))
    spread = max(np.mean((estimates[known].clip(0, 1) - usual) ** 2), LEAST_SPREAD**2)
    return (usual + (estimates - usual) * spread / (spread + variances)).clip(0, 1)
