"""RFEST_PYTHON rfest_cell.py CELL.npz SUBUNITS. Fits one cell, and prints its test correlation and CPU seconds.

One subunit is RFEst's spline LNP model, and more are its LNLN. It runs in a Python of its own, which has RFEst 2.2.
"""

import json
import sys
import time

import numpy as np
from rfest import GLM

LAGS, SPLINES = 20, [9, 7, 7]  # the latter along time, height and width
L1_PENALTY = {1: 3, 4: 4}  # by subunits
STEP_SIZE, MOST_STEPS = 0.03, 1500

cell, subunits = np.load(sys.argv[1]), int(sys.argv[2])
pixels, counts, tiers = cell["stimulus"].astype(np.float32) * 2 - 1, cell["counts"], cell["tiers"]
shape, pixels = pixels.shape[1:], pixels.reshape(len(pixels), -1)
responses = {"train": counts[tiers == "train"], "dev": counts[tiers == "validation"]}

start = time.process_time()
model = GLM(distr="poisson", output_nonlinearity="softplus", dtype=np.float32)
model.add_design_matrix(
    pixels[tiers == "train"],
    dims=[LAGS, *shape],
    df=SPLINES,
    smooth="cr",
    filter_nonlinearity="none" if subunits == 1 else "softplus",
    name="stimulus",
)
model.add_design_matrix(pixels[tiers == "validation"], name="stimulus", kind="dev")
model.initialize(
    y=responses,
    num_subunits=subunits,
    dt=1 / 30,
    method="mle",
    compute_ci=False,
    add_noise_to_mle=0.01 * (subunits > 1),
)
model.fit(
    y=responses, num_iters=MOST_STEPS, step_size=STEP_SIZE, beta=L1_PENALTY[subunits], metric="corrcoef", verbose=0
)
seconds = time.process_time() - start

test = np.flatnonzero(tiers == "test")
rates = model.predict({"stimulus": pixels[test[0] - LAGS + 1 :]})
print(json.dumps({"correlation": np.corrcoef(rates, counts[test])[0, 1], "cpu_seconds": seconds}))
