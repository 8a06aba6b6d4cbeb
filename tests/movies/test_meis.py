import numpy as np
import pytest
from PIL import Image

import respona
from respona import UserError
from respona.cli import main
from tests.movies.helpers import cosines
from tests.page.helpers import page_data


def test_an_ln_cells_clip_is_its_filter_backwards(movie_run, retina, tmp_path):
    run, fit = movie_run
    result = respona.movies.mei(run, neurons=[2, 5], norm=3, out=tmp_path / "meis")
    contrasts = (result.clips - result.background) / fit.module().scales.pixel_sd.item()
    assert np.linalg.norm(contrasts.reshape(2, -1), axis=1) == pytest.approx(3, rel=1e-3)
    assert cosines(contrasts[:1, ::-1], retina.truth["filters"][2:3])[0] > 0.95
    responses = [fit.predict(clip)[-1, neuron] for clip, neuron in zip(result.clips, (2, 5), strict=True)]
    assert result.neurons["activation"].tolist() == pytest.approx(responses, rel=1e-3)
    filters = fit.filters()[5, ::-1] * 3 * fit.module().scales.pixel_sd.item() + result.background
    assert responses[1] > fit.predict(filters)[-1, 5] > 3 * result.neurons["blank_response"][1]
    np.testing.assert_array_equal(np.load(tmp_path / "meis/meis.npy"), result.clips)
    with Image.open(tmp_path / "meis/gif/neuron-5.gif") as animation:
        assert animation.n_frames > 4
    assert len(result.plot(5).axes) > 4
    animations = page_data(tmp_path / "meis/report.html")["sections"][0]["pictures"]
    assert [own["source"][:14] for own in animations] == ["data:image/gif"] * 2


def test_clips_stay_between_black_and_white_and_never_replace_the_run(movie_run, tmp_path):
    run = str(movie_run[0])
    assert main(["movies", "mei", run, "--top", "1", "--norm", "20", "--out", str(tmp_path / "meis")]) == 0
    clips = np.load(tmp_path / "meis/meis.npy")
    assert clips.min() == pytest.approx(0, abs=1e-3) and clips.max() <= 255.001  # an off cell
    with pytest.raises(UserError, match="smaller --norm"):
        respona.movies.mei(run, top=1, norm=1000)
    with pytest.raises(UserError, match="would replace the run"):
        respona.movies.mei(run, top=1, out=run, overwrite=True)
