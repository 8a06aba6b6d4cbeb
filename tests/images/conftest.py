import pytest
import safetensors.torch
import torch

from tests.images.helpers import vgg16


@pytest.fixture(scope="session")
def vgg_file(tmp_path_factory):
    torch.manual_seed(0)
    safetensors.torch.save_file(vgg16().state_dict(), path := tmp_path_factory.mktemp("weights") / "vgg.safetensors")
    return path
