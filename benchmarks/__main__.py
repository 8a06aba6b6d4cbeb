"""python -m benchmarks [NAME ...]. Exits with 1 if a target is missed."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    calibration,
    glm_peer,
    images,
    meis,
    movies,
    population,
    real_neurons,
    single_events,
    sizes,
    spikes,
    task,
    unknown_times,
)
from benchmarks.measure import ON_DEVICE, Absent, hardware

BENCHMARKS = {
    "odor": spikes.odor,
    "calibration": calibration.calibration,
    "unruly-calibration": calibration.unruly,
    "wrong-guesses": real_neurons.simulated,
    "real-neurons": real_neurons.recorded,
    "shams": real_neurons.shams,
    "task": task.accuracy,
    "task-sizes": task.sizes,
    "clicks": glm_peer.clicks,
    "w-maze": glm_peer.maze,
    "dopamine": single_events.dopamine,
    "signed": single_events.signed,
    "factors": single_events.factors,
    "unrolled": spikes.unrolled,
    "phase": spikes.phase,
    "designs": spikes.designs,
    "unknown-times": unknown_times.simulated,
    "whisker": unknown_times.whisker,
    "calcium": unknown_times.calcium,
    "population": population.population,
    "recordings": spikes.recordings,
    "readout": images.readout,
    "step": images.step,
    "whole-fit": images.whole_fit,
    "twin": images.twin,
    "twin-seeds": images.twin_seeds,
    "v4": images.v4,
    "v4-means": images.v4_means,
    "busy": images.busy,
    "joint": images.joint,
    "sharing": images.sharing,
    "many-scans": images.many_scans,
    "meis": meis.published,
    "mei-speed": meis.speed,
    "mei-v4": meis.v4,
    "mei-simulated": meis.simulated,
    "mei-figure": meis.figure,
    "rapid": meis.rapid,
    "retina": movies.retina,
    "movie-filters": movies.filters,
    "movie-drift": movies.drift,
    "movie-lengths": movies.lengths,
    "movie-neurons": movies.many_neurons,
    "reading": sizes.reading,
    "conversions": sizes.conversions,
    "readouts": sizes.readouts,
    "start": sizes.start,
    "spike-sizes": sizes.spike_fits,
    "spike-options": sizes.spike_options,
    "many-units": sizes.many_units,
    "spike-hour": sizes.hour,
    "image-sizes": sizes.image_fits,
    "prediction": sizes.prediction,
    "reports": sizes.reports,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; by default all")
parser.add_argument("--seed", type=int, default=0, help="of the simulated data; accuracy targets are those of 0")
parser.add_argument("--device", default="cpu", help="of the whole commands and whole-fit; the rest stays on the CPU")
arguments = parser.parse_args()
ON_DEVICE[1] = arguments.device
if unknown := set(arguments.names) - set(BENCHMARKS):
    parser.error(f"there is no benchmark {', '.join(unknown)}")

print(hardware())
missed = False
for name in arguments.names or BENCHMARKS:
    print(f"\n{name}")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            for figure in BENCHMARKS[name](Path(scratch), arguments.seed):
                print(figure, flush=True)
                missed |= not figure.met
        except Absent as reason:
            print(f"  Skipped: {reason}.")
sys.exit(missed)
