import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torchvision.ops import generalized_box_iou_loss

from penet import Recipe
from penet.core.errors import UserError
from penet.data_modules import VisDroneDataModule
from penet.detection.batches import CropBatch
from penet.detection.scale import Scale
from penet.detection.spec import Spec
from penet.formats.visdrone import TAXONOMY
from penet.models import FPEN, checkpoint
from penet.models.backbone import shrink
from penet.models.graphs import ReplayedLoss
from penet.models.losses import CenterNetLoss, giou_loss
from penet.models.network import CenterNetwork
from penet.models.optimizers import ITERATIONS, POLYNOMIAL, Muon, orthogonalised


def spec(backbone="test_resnet", stride=4):
    return Spec("fpen", backbone, 16, 16, stride, True, TAXONOMY, Scale(1.0, 0.5, 96, 64))


@pytest.mark.parametrize("stride", [4, 16])
@pytest.mark.parametrize(
    "backbone", ["resnet18", "mobilenetv4_conv_small", "test_convnext", "test_vit", "swin_tiny_patch4_window7_224"]
)
def test_any_timm_backbone_gives_maps_at_the_stride(backbone, stride):
    network = CenterNetwork(spec(backbone, stride)).eval()
    network.backbone.freeze(first_stage=False)
    assert 0 < sum(not parameter.requires_grad for parameter in network.parameters()) <= 4
    logits, codes = network(torch.zeros(2, 64, 96, 3, dtype=torch.uint8))
    assert (logits.shape, codes.shape) == ((2, 64 // stride, 96 // stride, 14), (2, 64 // stride, 96 // stride, 4))
    (boxes,) = network.runnable().find(np.zeros((1, 37, 53, 3), np.uint8), 0.0)
    assert len(boxes)
    assert TAXONOMY.names.index("others") not in boxes.labels


@pytest.mark.parametrize("heat_loss", ["focal", "quality"])
def test_ignored_cells_get_no_gradient(heat_loss):
    logits, counted = torch.zeros(1, 4, 4, 2, requires_grad=True), torch.ones(1, 4, 4, 2, dtype=torch.bool)
    counted[0, :2] = False
    target = torch.zeros(1, 4, 4, 2)
    target[0, 3, 3, 1] = 1
    batch = CropBatch(None, target, counted, torch.ones(1, 4, 4), torch.zeros(1, 4, 4, 4), torch.zeros(1, 4, 4))
    loss = CenterNetLoss(spec(), Recipe.preset(heat_loss=heat_loss))
    loss(logits, torch.ones(1, 4, 4, 4), batch)["heat"].backward()
    assert (logits.grad[0, :2] == 0).all()
    assert ((logits.grad[0, 2:] < 0) == (target[0, 2:] == 1)).all()


@pytest.mark.parametrize("shape", [(48, 432), (256, 64), (32, 32)])
@pytest.mark.parametrize("rank", [0, 3, 500])
def test_muons_iteration_on_the_gram_matrix_equals_the_plain_one(shape, rank):
    rng = np.random.default_rng(0)
    matrix = torch.tensor(1e-4 * rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1])))
    expected = zeropower_via_newtonschulz(matrix, ITERATIONS, [POLYNOMIAL], dtype=torch.float64)
    torch.testing.assert_close(orthogonalised(matrix.float()[None])[0].double(), expected, atol=2e-3, rtol=0)


def test_giou_equals_torchvisions():
    corners = 40 * torch.rand(2, 500, 2, generator=torch.Generator().manual_seed(0))
    a, b = torch.cat([corners, corners + corners.flip(1) + 1], -1)
    torch.testing.assert_close(giou_loss(a, b), generalized_box_iou_loss(a, b))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("backbone", ["test_resnet", "test_efficientnet"])
def test_a_replayed_step_gives_the_plain_gradients(squares, device, backbone):
    recipe = Recipe.preset(backbone=backbone, pretrained=False, width=16, batch_size=4, hierarchy=True)
    data = VisDroneDataModule("fpen", recipe, root=squares)
    plain, replayed = (FPEN(data.spec, recipe).to(device) for _ in range(2))
    replayed.load_state_dict(plain.state_dict())
    step = ReplayedLoss(replayed.network, replayed.loss_terms)
    for _, batch in zip(range(6), data.train_dataloader(), strict=False):  # gradients add up, as with accumulate=
        batch = CropBatch(*(part.to(device) for part in batch))
        (0.5 * sum(plain.loss_terms(plain(batch.images), batch).values())).backward()
        (0.5 * step(batch)[0]).backward()
    for own, theirs in zip(replayed.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(own.grad, theirs.grad, atol=2e-2, rtol=2e-2)
    torch.testing.assert_close(replayed.state_dict(), plain.state_dict(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_muon_in_batches_equals_muon_for_each_weight(device):
    generator = torch.Generator().manual_seed(0)
    shapes = [(8, 4, 3, 3), (16, 8, 1, 1), (8, 4, 3, 3), (6, 20)]
    weights = [torch.nn.Parameter(torch.zeros(shape, device=device)) for shape in shapes]
    optimizer = Muon([{"params": weights, "weight_decay": 0, "lr": 0.1}], [0])
    expected, momenta = ([torch.zeros(shape) for shape in shapes] for _ in range(2))
    for _ in range(6):
        for weight, total, momentum in zip(weights, expected, momenta, strict=True):
            gradient = torch.randn(weight.shape, generator=generator)
            weight.grad = gradient.to(device)
            matrix = gradient.lerp(momentum.lerp_(gradient, 0.05), 0.95).flatten(1)
            even = zeropower_via_newtonschulz(matrix, ITERATIONS, [POLYNOMIAL], dtype=torch.float32)
            total -= 0.1 * 0.2 * max(matrix.shape) ** 0.5 * even.reshape(weight.shape)
        optimizer.step()
    torch.testing.assert_close([weight.detach().cpu() for weight in weights], expected, atol=0.015, rtol=0)


def test_a_checkpoint_is_plain_and_complete(trained):
    for name in ("best.ckpt", "last.ckpt"):
        header = torch.load(trained["fpen"] / name, weights_only=True)["penet"]
        assert header["version"] == 4
        assert header["spec"]["taxonomy"]["names"][3] == "car"
        assert header["spec"]["scale"]["chip"] == 96
    best, last = (checkpoint.load_network(trained["fpen"] / name, "fpen")[0] for name in ("best.ckpt", "last.ckpt"))
    assert best.head.output.weight.shape == last.head.output.weight.shape


def test_a_checkpoint_of_format_1_keeps_its_meaning(tmp_path):
    """Pins the header, the weights' names and shapes, and how outputs become boxes. A change needs a migration."""
    taxonomy = {"names": ["a", "b"], "ids": [3, 7], "parents": ["p", "p"], "scored": [True, True]}
    plain = {"network": "fpen", "backbone": "resnet18", "depth": 16, "width": 8, "stride": 4, "hierarchy": True}
    plain |= {"taxonomy": taxonomy, "scale": {"zoom": 1.0, "overview": 0.5, "chip": 96}}
    weights = CenterNetwork(Spec.from_plain(today := plain | {"scale": plain["scale"] | {"crop": 64}})).state_dict(
        prefix="network."
    )
    weights = {name.replace("head.output", "head"): tensor for name, tensor in weights.items()}
    for name, tensor in weights.items():
        if tensor.ndim == 4 and not name.endswith(("mean", "std")):
            rng = np.random.RandomState(zlib.crc32(name.encode()))
            tensor.copy_(torch.tensor(rng.normal(0, tensor[0].numel() ** -0.5, tensor.shape)))
    torch.save({"penet": {"version": 1, "spec": plain}, "state_dict": weights}, tmp_path / "v1.ckpt")
    network, _ = checkpoint.load_network(tmp_path / "v1.ckpt", "fpen")
    later = {"fitted": False, "voting": True, "most_chips": None, "most_in_chip": None, "most_objects": None}
    later |= {"usual": None, "held_out": None}
    later |= {"earlier": (), "resolution": None}
    assert network.spec.to_plain() == today | later  # and this pins the current format
    network.head.spec = replace(network.spec, voting=False)
    (boxes,) = network.runnable().find(np.random.RandomState(0).randint(256, size=(1, 48, 64, 3), dtype=np.uint8), 0.0)
    assert [*boxes.xyxy[0], 100 * boxes.scores[0]] == pytest.approx([41.05, 0.33, 57.86, 38.97, 3.55], abs=0.02)


def test_freezing_the_first_stage_leaves_the_later_ones():
    network = CenterNetwork(spec("resnet18"))
    network.backbone.freeze(first_stage=True)
    frozen = {name.split(".")[2] for name, parameter in network.named_parameters() if not parameter.requires_grad}
    assert frozen == {"conv1", "bn1", "layer1"}


def test_shrinking_a_backbones_weights_changes_no_output():
    backbone = CenterNetwork(spec("resnet18")).backbone
    images = 255 * torch.rand(4, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        backbone.model.conv1.weight.mul_(20)
        for _ in range(30):  # for the batch norms' statistics
            backbone(images)
        before = backbone.eval()(images)[-1]
        shrink(backbone.model, 0.08)
        assert float(backbone.model.conv1.weight.square().mean().sqrt()) == pytest.approx(0.08)
        torch.testing.assert_close(backbone(images)[-1], before, atol=0.01, rtol=0.01)


def test_folding_batch_norm_changes_no_output(trained):
    network, images = checkpoint.load_network(trained["fpen"] / "best.ckpt", "fpen")[0], torch.full((1, 64, 64, 3), 90)
    before = network(images)[0]
    assert not any(type(layer) is torch.nn.BatchNorm2d for layer in network.fold().modules())
    torch.testing.assert_close(network(images)[0], before, atol=1e-3, rtol=1e-3)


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
    torch.save({"penet": {"version": 99}}, tmp_path / "future.ckpt")
    flipped = bytearray((trained["fpen"] / "best.ckpt").read_bytes())
    flipped[len(flipped) // 2 : len(flipped) // 2 + 999] = bytes(999)
    (tmp_path / "flipped.ckpt").write_bytes(flipped)
    assert "damaged" in message(tmp_path / "flipped.ckpt")
    assert "cut.ckpt cannot be read" in message(tmp_path / "cut.ckpt")
    assert "not a penet checkpoint" in message(tmp_path / "foreign.ckpt")
    assert "newer penet" in message(tmp_path / "future.ckpt")
    assert "does not exist" in message(tmp_path / "none.ckpt")
    assert "checkpoint of CPEN" in message(trained["cpen"] / "best.ckpt")
