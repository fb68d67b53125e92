"""Prediction against SAHI and YOLO26n, on the same images and cores in one run, from file to boxes.

    python benchmarks/predict_speed.py FOLDER PEER_PYTHON visdrone ROOT FPEN CPEN
    python benchmarks/predict_speed.py FOLDER PEER_PYTHON railway SIMULATED_SURVEY FPEN CPEN

PEER_PYTHON is that of an environment with ultralytics, sahi and openvino. Loading is left out for all, except in the
last rows, which time whole commands on one photo. `visdrone` also draws FOLDER/tradeoff.svg.
"""

import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from timing import command, run

from penet import Detector
from penet.datasets.visdrone import VisDrone
from penet.evaluation import coco
from penet.evaluation.matching import Pooled
from penet.formats.coco import read

PEERS = {
    "sahi": "SAHI + YOLO26n",
    "sahi-tuned": "SAHI + YOLO26n, no whole-image pass, every core",
    "sahi-openvino": "SAHI + YOLO26n on OpenVINO, no whole-image pass",
    "yolo-openvino": "YOLO26n at 1376 px on OpenVINO",
}


def ours(truth, detail=None, **settings):
    """Milliseconds an image, AP, and the recall at IoU 0.5 and the detector's own threshold."""
    detector, paths = Detector.load(many=True, **settings), [image.path for image in truth.images]
    if detail:
        detector.config = replace(detector.config, detail=detail)
    detector(paths[0])
    start = time.perf_counter()
    found = list(detector.map(paths))
    milliseconds = 1000 * (time.perf_counter() - start) / len(paths)
    pooled = Pooled.of([(image.boxes, boxes) for image, boxes in zip(truth.images, found, strict=True)])
    hits = pooled.match(0.5, pooled.found.scores >= detector.threshold) >= 0
    metrics = coco.score(truth, {image.id: boxes for image, boxes in zip(truth.images, found, strict=True)})
    return milliseconds, metrics["AP"], metrics["AP50"], 100 * hits.sum() / len(pooled.true)


def plot(rows, peers, path):
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
    for name, (milliseconds, ap, *_) in rows.items():
        axes.plot(milliseconds, ap, "o", color="C0" if "preset" in name else "C1")
        axes.annotate(name.removesuffix(" preset"), (milliseconds, ap), (0, 7), textcoords="offset points", ha="center")
    for name in ("sahi", "yolo-openvino"):
        axes.axvline(peers[name], color="grey", linestyle=":")
        axes.text(peers[name], 0.4, f"{PEERS[name]}\n(time only)", rotation=90, ha="right", color="grey", size=8)
    axes.set(xscale="log", xlabel="milliseconds an image, 2 cores", ylabel="AP (coco protocol)")
    axes.set(xlim=(6, None), ylim=(0, 1.15 * max(row[1] for row in rows.values())))
    axes.set_xticks(ticks := [10, 20, 50, 100, 200], ticks)
    axes.minorticks_off()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def one_photo(folder, peer_python, photo, fpen, cpen):
    run(command("export", fpen=fpen, cpen=cpen, out=folder / "bundle"))
    yolo = ["env", "YOLO_OFFLINE=1", Path(peer_python).with_name("yolo"), "predict", f"model={folder / 'yolo26n.pt'}"]
    yolo += [f"source={photo}", "save=False"]
    penet = command("predict", source=photo, fpen=folder / "bundle/detector.penet")
    times = [(run([*penet, f"out={folder / f'one-{time.time()}'}"])[0], run(yolo)[0]) for _ in range(3)]
    print("one photo, whole command: penet {:.2f} s, yolo predict {:.2f} s".format(*np.median(times, axis=0)))


if __name__ == "__main__":
    folder, peer_python, kind, root, fpen, cpen = Path(sys.argv[1]).absolute(), *sys.argv[2:]
    folder.mkdir(parents=True, exist_ok=True)
    settings = {"balanced preset": {"cpen": cpen}, "FPEN everywhere": {}}
    if kind == "visdrone":
        truth = VisDrone(root=root).load("val")
        settings["fast preset"] = {"cpen": cpen, "preset": "fast"}
        settings["whole image at half size"] = {"detail": 0.5}
    else:
        truth = read(Path(root, "truth.json"))
    photos = [image.path.absolute() for image in truth.images[: None if kind == "visdrone" else 8]]
    peers, rows = {}, {name: ours(truth, fpen=fpen, **own) for name, own in settings.items()}
    for peer, title in PEERS.items():
        words = [peer_python, Path(__file__).with_name("peers.py").absolute(), folder, peer, *photos]
        peers[peer] = 1000 * float(subprocess.check_output(words, cwd=folder, text=True).split()[-1])
        print(f"{title:<50}{peers[peer]:7.0f} ms", flush=True)
    for name, (milliseconds, ap, ap50, recall) in rows.items():
        ratios = "  ".join(f"{peers[peer] / milliseconds:.1f} x {peer}" for peer in PEERS)
        print(f"{name:<26}{milliseconds:6.1f} ms  AP {ap:.2f}  AP50 {ap50:.2f}  recall {recall:.1f}  {ratios}")
    if kind == "visdrone":
        plot(rows, peers, folder / "tradeoff.svg")
        one_photo(folder, peer_python, photos[0], fpen, cpen)
