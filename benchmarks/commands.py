"""Every command and the Python API, on a small simulated survey and on one ten times as long, with peak memory.

    python benchmarks/commands.py FOLDER [FPEN CPEN]

Training runs a fixed number of steps, so it shows what grows with the set: loading and validation. Without
checkpoints, the later commands use those of a short run, whose detections are poor but as much work.
"""

import sys
import tempfile
from pathlib import Path

from timing import command, run

from penet.core.terminal import print_table

API = "import sys, glob, penet; list(penet.Detector.load(*sys.argv[2:], many=True).map(glob.glob(sys.argv[1] + '/*')))"


def commands(folder, length, fpen, cpen):
    survey, networks = folder / "simulate", {"fpen": fpen, "cpen": cpen}
    files = {"cameras": survey / "params", "cloud": survey / "cloud.laz", "objects": survey / "objects.geojson"}
    data = "data=coco", f"data.root={folder / 'labels'}"
    quiet, images = "logger.mode=disabled", survey / "images"
    steps = {
        "simulate": command("simulate", length=length, step=20, width=684),
        "labels": command("labels", **files, images=images),
        "compare-labels": command("compare-labels", **files, images=images, variants=files["cloud"]),
        "train-fpen": command("train", "fpen", *data, quiet, steps=20),
        "train-cpen": command("train", "cpen", *data, quiet, steps=20),
        "train-road": command("train", "road", *data, quiet, steps=20),
        "export": command("export", **networks),
        "predict": command("predict", source=images, **networks),
        "measure": command("measure", *data, quiet, **networks),
        "evaluate": command("evaluate", *data, split="all", predictions=folder / "predict"),
        "locate": command("locate", **files, detections=survey / "truth.json"),
    }
    steps = {name: [*words, f"out={folder / name}"] for name, words in steps.items()}
    return {"--help": command("--help"), **steps, "Detector.map": [sys.executable, "-c", API, images, fpen, cpen]}


if __name__ == "__main__":
    results = {}
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as scratch:
        home = Path(scratch).absolute()
        checkpoints = sys.argv[2:] or [home / f"small/train-{name}/best.ckpt" for name in ("fpen", "cpen")]
        for size, length in (("small", 120), ("large", 1200)):
            for name, words in commands(home / size, length, *checkpoints).items():
                cache = None if name.startswith("train") else home / size / "cache"  # the backbone's is in the user's
                results.setdefault(name, []).extend(run(words, cache, watch=True))
    print_table(
        [
            {
                "command": name,
                "small": f"{a:.2f} s",
                "MB": round(m),
                "ten times": f"{b:.2f} s",
                "MB ": round(n),
                "ratio": f"{b / a:.1f}",
            }
            for name, (a, m, b, n) in results.items()
        ]
    )
