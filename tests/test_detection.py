import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from torchvision.ops import batched_nms

from penet.core.boxes import Boxes, centres, grown, share_inside, sides
from penet.core.images import size_of, turned
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.taxonomy import Taxonomy
from penet.detection import packing, stages
from penet.detection.chips import covered_area, grid, non_maximum_merge, recentre, refine_positions
from penet.detection.fusion import non_maximum_suppression, weighted_box_fusion
from penet.detection.network import Network
from penet.detection.recipe import Recipe
from penet.detection.scale import Scale, fit_scale
from penet.detection.spec import Spec
from penet.detection.targets import draw_targets
from penet.formats.visdrone import TAXONOMY

seeds = st.integers(0, 10**6)


def random_boxes(seed, most=60, extent=600):
    rng = np.random.default_rng(seed)
    count = rng.integers(most)
    corners = rng.uniform(0, extent, (count, 2))
    return Boxes(
        np.hstack([corners, corners + rng.uniform(4, 40, (count, 2))]), rng.integers(3, size=count), rng.random(count)
    )


@pytest.mark.parametrize("xyxy", [[[0, 0, -1, 1]], [[0, 0, np.nan, 1]], [[0, 0, 1]]])
def test_invalid_boxes_cannot_be_built(xyxy):
    with pytest.raises(ValueError, match=r"finite|shape"):
        Boxes(np.array(xyxy, float), np.zeros(1, int))


@given(seeds)
def test_nmm_chips_hold_every_box_inside_the_image(seed):
    xyxy = random_boxes(seed).xyxy
    chips = recentre(centres(non_maximum_merge(xyxy, 200, 1.0)), 200, (640, 640))
    assert len(chips) <= len(xyxy)
    assert ((chips >= 0) & (chips <= 640 + 1e-9)).all()
    assert (share_inside(xyxy[:, None], chips).max(1, initial=0) > 0.999).all()


def test_nmm_makes_one_chip_a_cluster():
    xyxy = np.array([[500, 500, 510, 510], [10, 10, 20, 20], [40, 30, 50, 40], [520, 510, 530, 520.0]])
    np.testing.assert_allclose(centres(non_maximum_merge(xyxy, 100, 0.8)), [[30, 25], [515, 510]])


def test_position_refinement_drops_a_chip_that_two_others_cover_together():
    chips = np.array([[0, 0, 10, 10], [10, 0, 20, 10], [5, 0, 15, 10], [1, 0, 11, 10], [15, 0, 25, 10.0]])
    assert refine_positions(chips, 0.8).tolist() == [0, 1, 4]


@given(st.integers(1, 5000), st.integers(1, 5000))
def test_the_grid_covers_the_image_with_equal_windows(width, height):
    windows = grid((width, height), 1000, 200)
    assert covered_area(windows) == width * height
    assert len(np.unique(sides(windows), axis=0)) == 1
    assert sides(windows).max() <= 1000


@given(seeds)
def test_nms_equals_torchvision(seed):
    boxes = random_boxes(seed, most=200, extent=60)
    kept = batched_nms(*map(torch.tensor, (boxes.xyxy, boxes.scores, boxes.labels)), 0.3).numpy()
    np.testing.assert_array_equal(non_maximum_suppression(boxes, 0.3).xyxy, boxes.xyxy[kept])


def bright_blobs(images, min_score):
    """A perfect network: it reports whatever it sees of each object, even a part."""
    rows = [
        (index, x.start, y.start, x.stop, y.stop)
        for index, image in enumerate(images)
        for y, x in ndimage.find_objects(ndimage.label(image[..., 0] > 150)[0])
    ]
    rows = np.reshape(rows, (-1, 5)).astype(int)
    return np.pad(rows[:, :1], ((0, 0), (0, 3))), rows[:, 1:] - 2.0, np.full(len(rows), 0.9)


def perfect(scale, **caps):
    return Network(Spec("fpen", "", 16, 8, 4, False, Taxonomy.flat("a"), scale, **caps), bright_blobs, 16)


def picture(truth, size=(900, 600)):
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    for x1, y1, x2, y2 in truth:
        pixels[y1:y2, x1:x2] = 255
    return pixels


def in_order(xyxy):
    return xyxy[np.lexsort((xyxy[:, 1].round(-1), xyxy[:, 0].round(-1)))]


TRUTH = np.array([[0, 0, 24, 24], [96, 60, 120, 84], [184, 96, 216, 128], [300, 200, 620, 380], [872, 572, 900, 600]])
FIXED = np.array([[0, 0, 200, 200], [150.5, 40.5, 350.5, 240.5], [700, 400, 900, 600]])
FITTED = stages.Chips(grown(TRUTH[[0, 1, 2, 4]], 12.0), grown(TRUTH[[3]], 30.0))


@pytest.mark.parametrize(("chip_score", "close", "far"), [(None, 1, 2), (0.18, 2, 3), (0.5, 0, 1), (0.9, 0, 0)])
def test_a_large_objects_chip_needs_half_the_score(chip_score, close, far):
    where = np.array([(0, 4, 4 + 5 * n, n // 3) for n in range(6)])
    scores = np.array([0.35, 0.2, 0.1] * 2)

    def graph(_, least):
        return where[scores > least], np.tile([-8.0, -8, 8, 8], ((scores > least).sum(), 1)), scores[scores > least]

    spec = Spec("cpen", "", 16, 8, 8, False, Taxonomy.flat("ab"), Scale(1, 0.33, 192, 128), fitted=True)
    tuning = stages.InferenceConfig(chip_score=chip_score)
    chips = stages.propose_chips(Network(spec, graph, 16), picture(TRUTH), (900, 600), tuning)
    assert (len(chips.close), len(chips.far)) == (close, far)


@pytest.mark.parametrize("zoom", [0.5, 1.0, 1.3])
@pytest.mark.parametrize("chips", [None, stages.Chips(FIXED[:0]), stages.Chips(FIXED), FITTED])
def test_every_object_is_found_once_and_whole(monkeypatch, zoom, chips):
    monkeypatch.setattr(stages, "WINDOW", 420)
    network = perfect(Scale(zoom, 0.25, 192, 128))
    found = stages.detect_objects(network, picture(TRUTH), (900, 600), stages.InferenceConfig(), chips)
    np.testing.assert_allclose(in_order(found.xyxy), TRUTH, atol=2.1)


@given(seeds)
def test_a_crowd_in_packed_chips_comes_back_object_by_object(seed):
    rng = np.random.default_rng(seed)
    cells = np.argwhere(rng.random((100, 60)) < np.kron(rng.random((10, 6)) < 0.15, np.full((10, 10), 0.9)))
    truth = np.hstack([20 * cells, 20 * cells + 17])  # neighbours 3 px apart, and often more than 500
    chips = stages.Chips(grown(truth, 12.0), np.zeros((0, 4)))
    network, pixels = perfect(Scale(1, 0.5, 192, 128)), picture(truth, (2000, 1200))
    found = stages.detect_objects(network, pixels, (2000, 1200), stages.InferenceConfig(), chips)
    np.testing.assert_allclose(in_order(found.xyxy), in_order(truth))


@given(seeds)
def test_windows_hold_their_chips_and_lie_apart_on_their_canvases(seed):
    chips = random_boxes(seed, most=300, extent=3000).clipped((3010, 2500)).xyxy
    if not len(chips := chips[sides(chips).min(1) > 0]):
        return
    windows = packing.enclose(chips, (3010, 2500))
    assert (share_inside(chips[:, None], windows).max(1) > 0.9999).all()
    canvases = packing.pack(windows)
    assert sorted(np.concatenate([canvas.members for canvas in canvases])) == list(range(len(windows)))
    for canvas in canvases:
        placed = np.hstack([canvas.corners, canvas.corners + sides(windows[canvas.members])])
        assert (placed[:, 2:] <= canvas.size).all()
        assert covered_area(placed) == sides(placed).prod(1).sum()


def test_the_papers_fusion_joins_halves_and_keeps_its_caps():
    truth = np.array([[170, 50, 215, 90], *([20 + 14 * n, 120, 30 + 14 * n, 130] for n in range(6))])
    chips, scale = stages.Chips(np.array([[0.0, 0, 192, 192], [192, 0, 384, 192]])), Scale(1, 1, 192, 128)

    def detect(**caps):
        return stages.detect_objects(
            perfect(scale, **caps), picture(truth), (900, 600), stages.InferenceConfig(), chips
        )

    np.testing.assert_allclose(in_order(detect().xyxy), in_order(truth))
    assert (len(detect(most_in_chip=3)), len(detect(most_objects=2))) == (3, 2)


@given(st.sampled_from([[[0, 1], [1, 0]], [[0, -1], [1, 0]], [[-1, 0], [0, -1]], [[0, 1], [-1, 0]], [[1, 0], [0, -1]]]))
def test_boxes_turn_with_their_pixels(turn):
    boxes, turn = Boxes(TRUTH[1:2].astype(float), np.zeros(1, int)), np.array(turn)
    pixels = turned(picture(TRUTH[1:2]), turn)
    np.testing.assert_array_equal(pixels, picture(boxes.turned(turn, (900, 600)).xyxy.astype(int), size_of(pixels)))


def test_an_object_peaks_on_its_class_and_its_parent():
    van = Boxes(np.array([[20.0, 8, 32, 28]]), np.array([TAXONOMY.names.index("van")]))
    targets = draw_targets(van, Boxes.empty(), TAXONOMY.channels, 64, 4)
    assert targets.heat.shape == (16, 16, 14)
    assert np.argwhere(targets.heat == 1).tolist() == [[4, 6, 4], [4, 6, 13]]
    assert targets.weight.sum() == pytest.approx(1)
    assert (targets.weight > 0).sum() >= 9
    assert (targets.boxes[targets.weight > 0] == van.xyxy).all()


def test_ignored_cells_are_not_counted_except_around_a_labelled_object():
    boxes = Boxes(np.array([[4.0, 4, 16, 16]]), np.zeros(1, int))
    ignored = Boxes(np.array([[0.0, 0, 32, 64]]), np.array([-1]))
    counted = draw_targets(boxes, ignored, np.eye(1, dtype=bool), 64, 4).counted
    assert counted[2, 2]
    assert counted[:, 8:].all()
    assert not counted[6:, :8].any()


@pytest.mark.parametrize(
    ("box", "photo", "zooms"), [((8, 20), (1400, 1050), (1.2, 2)), ((300, 1150), (5472, 3648), (0.1, 0.2))]
)
def test_sizes_follow_the_boxes(box, photo, zooms):
    image = LabelledImage(1, "a", None, photo, Boxes(np.array([[0.0, 0, *box]]), np.zeros(1, int)))
    scale = fit_scale(LabelSet(Taxonomy.flat("a"), (image,)), Recipe.preset("fast"))
    assert zooms[0] < scale.zoom < zooms[1]
    assert max(box) * scale.zoom < scale.crop


def test_looks_are_fused_by_their_scores():
    def look(*rows):
        table = np.reshape(rows, (-1, 6)).astype(float)
        return Boxes(table[:, :4], table[:, 4].astype(int), table[:, 5])

    first = look((0, 0, 20, 20, 0, 0.6), (50, 0, 70, 20, 0, 0.5))
    second = look((4, 0, 24, 20, 0, 0.2), (0, 0, 20, 20, 1, 0.1))
    fused = weighted_box_fusion([first, second])
    np.testing.assert_allclose(fused.xyxy, [[1, 0, 21, 20], [50, 0, 70, 20], [0, 0, 20, 20]], atol=1e-6)
    assert (fused.labels.tolist(), fused.scores.tolist()) == ([0, 0, 1], pytest.approx([0.4, 0.25, 0.05]))
    assert not len(weighted_box_fusion([look(), look()]))
