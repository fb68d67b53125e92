"""The peers' seconds an image, from file to boxes. predict_speed.py runs this in the peers' own environment.

    python peers.py FOLDER PEER PHOTO...

YOLO26 has no NMS, so random weights serve for timing. SAHI then has nothing to merge, which favours it.
"""

import os
import sys
import time
from pathlib import Path

os.environ["YOLO_OFFLINE"] = "1"
os.environ["CI"] = "true"  # which turns OpenVINO's usage statistics off

import torch
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
from ultralytics import YOLO

folder, peer, *photos = sys.argv[1:]
weights = Path(folder, "yolo26n.pt")
if not weights.exists():
    YOLO("yolo26n.yaml").save(weights)


def exported(size):
    """On OpenVINO, for inputs of any shape."""
    if not (path := Path(folder, "yolo26n_openvino_model")).exists():
        YOLO(weights).export(format="openvino", imgsz=size, dynamic=True)
    return path


def sliced(path, **options):
    model = AutoDetectionModel.from_pretrained("ultralytics", model_path=str(path), device="cpu", image_size=640)
    slices = {"slice_height": 640, "slice_width": 640, "overlap_height_ratio": 0.2, "overlap_width_ratio": 0.2}
    return lambda photo: get_sliced_prediction(photo, model, **slices, verbose=0, **options)


def whole(path):
    model = YOLO(path, task="detect")
    return lambda photo: model.predict(photo, imgsz=1376, verbose=False)


detect = {
    "sahi": lambda: sliced(weights),
    "sahi-tuned": lambda: sliced(weights, perform_standard_pred=False),
    "sahi-openvino": lambda: sliced(exported(640), perform_standard_pred=False),
    "yolo-openvino": lambda: whole(exported(640)),
}[peer]()
detect(photos[0])
if peer == "sahi-tuned":  # ultralytics leaves one core idle
    torch.set_num_threads(len(os.sched_getaffinity(0)))
start = time.perf_counter()
for photo in photos:
    detect(photo)
print((time.perf_counter() - start) / len(photos))
