"""Algebra on a banded matrix, whose entry of events e and e + d is `band[e, d]`. Event e meets `reach[e]` events."""

import numpy as np

from respona.compute.compiled import compiled


@compiled
def factorise(band: np.ndarray, reach: np.ndarray) -> None:
    """Cholesky, in place. Unlike LAPACK's, it skips the part of the band that sparse events leave empty."""
    for event in range(len(band)):
        root = np.sqrt(band[event, 0])
        for step in range(reach[event]):
            band[event, step] /= root
        for step in range(1, reach[event]):
            for further in range(step, reach[event]):
                band[event + step, further - step] -= band[event, step] * band[event, further]


@compiled
def forward(factor: np.ndarray, reach: np.ndarray, columns: np.ndarray, rows: int) -> None:
    for event in range(rows):
        for column in range(columns.shape[1]):
            columns[event, column] /= factor[event, 0]
        for step in range(1, reach[event]):
            for column in range(columns.shape[1]):
                columns[event + step, column] -= factor[event, step] * columns[event, column]


@compiled
def backward(factor: np.ndarray, reach: np.ndarray, columns: np.ndarray) -> None:
    for event in range(len(columns) - 1, -1, -1):
        for column in range(columns.shape[1]):
            for step in range(1, reach[event]):
                columns[event, column] -= factor[event, step] * columns[event + step, column]
            columns[event, column] /= factor[event, 0]


@compiled
def inverse(factor: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Within the band, by Takahashi's recurrence."""
    inverse = np.zeros(factor.shape)
    for event in range(len(factor) - 1, -1, -1):
        for step in range(reach[event] - 1, -1, -1):
            entry = 0.0 if step else 1 / factor[event, 0]
            for other in range(1, reach[event]):
                entry -= factor[event, other] * inverse[event + min(step, other), abs(step - other)]
            inverse[event, step] = entry / factor[event, 0]
    return inverse
