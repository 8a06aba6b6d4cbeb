import numpy as np
import pytest
import torch
import torch.nn.functional as F

from respona.movies.models import rehearsal


def test_the_core_is_a_causal_convolution_in_space_and_time():
    core = rehearsal.SHAPE.build()
    for tensor in (*core.parameters(), core.gains):
        tensor.data.normal_(generator=torch.Generator().manual_seed(tensor.numel()))
    pixels = torch.randn(20, 1, 9, 11, generator=torch.Generator().manual_seed(0))
    kernels = torch.einsum("k,kl,kcyx->kclyx", core.gains, core.temporal.flip(1), core.spatial)
    expected = F.conv3d(pixels.transpose(0, 1), kernels, -core.thresholds, (1, 2, 2), (0, 2, 2)).relu()
    torch.testing.assert_close(core(pixels), expected.transpose(0, 1), atol=1e-4, rtol=1e-4)


def test_the_module_agrees_with_predict_and_has_gradients_that_look_only_back(movie_run, retina):
    result, clip = movie_run[1], torch.tensor(retina.arrays["stimulus"][:500]).float().requires_grad_()
    responses = (network := result.module())(clip)
    assert responses.detach().numpy() == pytest.approx(result.predict(clip), abs=1e-4)
    responses[300, 1].backward()
    reached = clip.grad.abs().sum((1, 2)).nonzero()
    assert 300 - network.memory < reached.min() < 290 and reached.max() == 300


def test_no_lag_reaches_across_a_gap_and_a_late_frame_stays_on_the_screen(movie_run, retina):
    result, frames = movie_run[1], retina.arrays["stimulus"][:200]
    apart = np.vstack([result.predict(frames[:120]), result.predict(frames[120:])])
    assert result.predict(frames, frame_times=np.r_[0:120, 126:206] / 30) == pytest.approx(apart, abs=1e-4)
    assert result.predict(frames, clips=np.arange(200) >= 120) == pytest.approx(apart, abs=1e-4)
    assert result.predict(frames) != pytest.approx(apart, abs=1e-2)
    held = np.delete(result.predict(frames[np.r_[0:120, 119, 120:200]]), 120, axis=0)
    assert result.predict(frames, frame_times=np.r_[0:120, 121:201] / 30) == pytest.approx(held, abs=1e-4)


def test_a_device_that_computes_otherwise_is_passed_over(monkeypatch):
    monkeypatch.setattr(rehearsal, "choose_device", lambda name, tell: torch.device("meta"))
    assert rehearsal.trusted_device("auto", (told := []).append).type == "cpu"
    assert "meta is not used" in told[0]
