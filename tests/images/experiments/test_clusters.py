import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

import respona
from respona import UserError
from respona.images import cluster
from respona.images.experiments.clustering import embed, find_types


def test_cosines_are_the_correlations_of_the_drives():
    rng = np.random.default_rng(0)
    features, weights = rng.normal(size=(500, 3)) @ rng.normal(size=(3, 8)) + 5, rng.normal(size=(6, 8))
    embeddings = embed(weights, features)
    np.testing.assert_allclose(embeddings @ embeddings.T, np.corrcoef(weights @ features.T), atol=1e-5)


def test_types_are_found_and_a_continuum_is_not_taken_for_them():
    rng = np.random.default_rng(0)
    truth, noise, angles = np.arange(48) % 3, rng.normal(size=(48, 20)), rng.uniform(0, 2 * np.pi, 48)
    types = find_types(normalize(rng.normal(size=(3, 20))[truth] + 0.3 * noise), None, 0)
    assert adjusted_rand_score(truth, types.labels) == 1 and len(set(types.groups)) == 3
    assert types.stabilities.min() > 0.95
    ring = find_types(normalize(np.c_[np.cos(angles), np.sin(angles)] @ rng.normal(size=(2, 20)) + 0.3 * noise), 3, 0)
    cloud = find_types(normalize(noise), 3, 0)
    assert len(set(ring.groups)) == len(set(cloud.groups)) == 1 and cloud.stabilities.max() < 0.6


def test_simple_and_complex_cells_fall_in_different_clusters(image_run, scan, tmp_path):
    result = cluster(image_run[0], out=(out := tmp_path / "out"), clusters=8)
    neurons, clusters = (pd.read_csv(out / f"{name}.csv") for name in ("neurons", "clusters"))
    assert pd.crosstab(neurons["cluster"], scan.simple).max(axis=1).sum() >= 34
    assert list(neurons["cluster"][clusters["typical_neuron"]]) == list(range(1, 9))
    assert {path.name for path in out.glob("png/*")} == {f"mei-neuron-{n}.png" for n in clusters["typical_neuron"]}
    np.testing.assert_allclose(np.load(out / "embeddings.npy"), image_run[1].embeddings(), atol=1e-6)
    assert result.summary in respona.report(out, figures=tmp_path / "figures").read_text("utf-8")
    with pytest.raises(UserError, match="fewer --clusters"):
        cluster(image_run[1], clusters=30)


def test_complex_cells_of_one_orientation_are_alike_wherever_they_lie(image_run, scan):
    embeddings, orientations = image_run[1].embeddings()[~scan.simple], scan.orientations[~scan.simple]
    alike = np.cos(2 * np.radians(orientations[:, None] - orientations))
    assert np.corrcoef(alike.ravel(), (embeddings @ embeddings.T).ravel())[0, 1] > 0.8
