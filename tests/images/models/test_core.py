import numpy as np
import torch
from torch import nn

import respona
from respona.images.models.core import Core, CoreShape
from respona.images.results.networks import CORE_SHAPES
from respona.images.training.default import DefaultRecipe


class OneLayerShape(CoreShape):
    kind: str = "one layer"
    image_channels: int = 1

    @property
    def features(self):
        return 8

    def grid(self, height, width):
        return torch.arange(height).float(), torch.arange(width).float()

    def describe(self, members):
        return "a single layer"

    def build(self):
        return OneLayer(self)


class OneLayer(Core):
    def __init__(self, shape):
        super().__init__()
        self.shape, self.layer = shape, nn.Conv2d(shape.image_channels, shape.features, 5, padding=2)

    def forward(self, images, behavior=None):
        return self.layer(images).relu()

    @property
    def first_filters(self):
        return self.layer.weight


def test_a_core_that_only_follows_the_protocol_is_fitted_stored_reported_and_probed(scan_file, tmp_path, monkeypatch):
    monkeypatch.setitem(CORE_SHAPES, "one layer", OneLayerShape)
    monkeypatch.setattr(DefaultRecipe, "shape_for", lambda scans: OneLayerShape())
    result = respona.images.fit(scan_file, out=tmp_path / "run", epochs=10, ensemble=1, device="cpu")
    assert result.scores["correlation"] > 0.2 and "a single layer" in (tmp_path / "run/report.html").read_text("utf-8")
    found = respona.images.mei(tmp_path / "run", top=1, starts=1)
    np.testing.assert_allclose(
        result.predict(found.meis)[0, found.table["neuron"]], found.table["activation"], rtol=1e-4
    )
