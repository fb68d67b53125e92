"""Time, memory and error of posing a simulated flight from its photos, with a cold cache.

    python benchmarks/photo_poses.py 100 1000 [--strips 10]

The photos are 480 px wide, 12 m apart and 40 m up. The tags have 0.7 m of GPS noise, and omit the distortion.
One strip is a corridor. The error is that of the ground at the middle of each photo.
"""

import argparse
import os
import resource
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from penet.survey.cameras import read_project

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from geotagged import LENS, Ground, fly, ground_errors

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("counts", type=int, nargs="+", help="of photos, in rising order")
    parser.add_argument("--strips", type=int, default=1)
    arguments = parser.parse_args()
    ground = Ground()
    for count in arguments.counts:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["XDG_CACHE_HOME"] = scratch
            plan = [(12 * x, 25 * y) for y in range(arguments.strips) for x in range(count // arguments.strips)]
            truth = fly(Path(scratch, "photos"), ground, plan, replace(LENS, radial=(-0.05, 0.01, 0)), gps=0.7)
            start = sum(os.times()[:4])
            cameras = read_project(Path(scratch, "photos")).cameras
            seconds = sum(os.times()[:4]) - start
        errors = ground_errors(cameras, truth, ground)
        print(
            f"{sum(not camera.guess for camera in cameras)} of {len(plan)} matched in {seconds:.0f} CPU s and "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB; "
            f"error {np.median(errors):.2f} m, at most {errors.max():.2f} m"
        )
