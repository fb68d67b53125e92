import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

from penet.core.errors import UserError
from penet.detection.scale import Scale
from penet.detection.spec import Spec
from penet.formats.visdrone import TAXONOMY
from penet.models import checkpoint
from penet.models.losses import focal_loss, quality_loss
from penet.models.network import CentreNetwork


def spec(backbone="test_resnet", stride=4):
    return Spec("fpen", backbone, 16, 16, stride, True, TAXONOMY, Scale(1.0, 0.5, 96))


@pytest.mark.parametrize("stride", [4, 16])
@pytest.mark.parametrize(
    "backbone", ["resnet18", "mobilenetv4_conv_small", "test_convnext", "test_vit", "swin_tiny_patch4_window7_224"]
)
def test_any_timm_backbone_gives_maps_at_the_stride(backbone, stride):
    network = CentreNetwork(spec(backbone, stride)).eval()
    network.backbone.freeze_stem()
    assert 0 < sum(not parameter.requires_grad for parameter in network.parameters()) <= 4
    logits, codes = network(torch.zeros(2, 64, 96, 3, dtype=torch.uint8))
    assert (logits.shape, codes.shape) == ((2, 64 // stride, 96 // stride, 14), (2, 64 // stride, 96 // stride, 4))
    (boxes,) = network.find(np.zeros((1, 37, 53, 3), np.uint8), 0.0)
    assert len(boxes)
    assert TAXONOMY.names.index("others") not in boxes.labels


@pytest.mark.parametrize("heat_loss", [focal_loss, quality_loss])
def test_ignored_cells_get_no_gradient(heat_loss):
    logits, counted = torch.zeros(1, 4, 4, 2, requires_grad=True), torch.ones(1, 4, 4, dtype=torch.bool)
    counted[0, :2] = False
    target = torch.zeros(1, 4, 4, 2)
    target[0, 3, 3, 1] = 1
    heat_loss(logits, target, counted).backward()
    assert (logits.grad[0, :2] == 0).all()
    assert ((logits.grad[0, 2:] < 0) == (target[0, 2:] == 1)).all()


def test_a_checkpoint_is_plain_and_complete(trained):
    for name in ("best.ckpt", "last.ckpt"):
        header = torch.load(trained["fpen"] / name, weights_only=True)["penet"]
        assert header["version"] == 1
        assert header["spec"]["taxonomy"]["names"][3] == "car"
        assert header["spec"]["scale"]["chip"] == 96
    best, last = (checkpoint.load_network(trained["fpen"] / name, "fpen")[0] for name in ("best.ckpt", "last.ckpt"))
    assert best.head.weight.shape == last.head.weight.shape


def test_a_checkpoint_of_format_1_keeps_its_meaning(tmp_path):
    """Pins the header, the weights' names and shapes, and how outputs become boxes. A change needs a migration."""
    taxonomy = {"names": ["a", "b"], "ids": [3, 7], "parents": ["p", "p"], "scored": [True, True]}
    plain = {"network": "fpen", "backbone": "resnet18", "depth": 16, "width": 8, "stride": 4, "hierarchy": True}
    plain |= {"taxonomy": taxonomy, "scale": {"zoom": 1.0, "overview": 0.5, "chip": 96}}
    weights = CentreNetwork(Spec.from_plain(plain)).state_dict(prefix="network.")
    for name, tensor in weights.items():
        if tensor.ndim == 4 and not name.endswith(("mean", "std")):
            rng = np.random.RandomState(zlib.crc32(name.encode()))
            tensor.copy_(torch.tensor(rng.normal(0, tensor[0].numel() ** -0.5, tensor.shape)))
    torch.save({"penet": {"version": 1, "spec": plain}, "state_dict": weights}, tmp_path / "v1.ckpt")
    network, loaded = checkpoint.load_network(tmp_path / "v1.ckpt", "fpen")
    (boxes,) = network.find(np.random.RandomState(0).randint(256, size=(1, 48, 64, 3), dtype=np.uint8), 0.0)
    assert loaded.to_plain() == plain
    assert [*boxes.xyxy[0], 100 * boxes.scores[0]] == pytest.approx([41.05, 0.33, 57.86, 38.97, 3.55], abs=0.02)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_never_runs_code(tmp_path):
    torch.save({"penet": Payload(tmp_path / "ran")}, tmp_path / "bad.ckpt")
    with pytest.raises(UserError, match="more than weights"):
        checkpoint.read(tmp_path / "bad.ckpt")
    assert not (tmp_path / "ran").exists()


def test_unusable_checkpoints_are_refused(trained, squares, refused, tmp_path):
    def message(path):
        return refused("predict", f"source={squares}", f"fpen={path}")

    (tmp_path / "cut.ckpt").write_bytes((trained["fpen"] / "best.ckpt").read_bytes()[:5000])
    torch.save({"state_dict": {}}, tmp_path / "foreign.ckpt")
    torch.save({"penet": {"version": 2}}, tmp_path / "future.ckpt")
    assert "cut.ckpt cannot be read" in message(tmp_path / "cut.ckpt")
    assert "not a penet checkpoint" in message(tmp_path / "foreign.ckpt")
    assert "newer penet" in message(tmp_path / "future.ckpt")
    assert "does not exist" in message(tmp_path / "none.ckpt")
    assert "checkpoint of CPEN" in message(trained["cpen"] / "best.ckpt")
