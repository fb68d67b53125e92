"""One reader serves labelling, training and prediction, whatever a file's depth and bands."""

import cv2
import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from rasterio.enums import ColorInterp

from penet.core.images import image_size, read_image
from penet.core.pixels import PADDING, array_to_rgb
from penet.core.rasters import open_raster

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
SCENE = np.random.default_rng(0).integers(40, 230, (120, 160, 3), np.uint8)


def tiff(path, bands, kinds=None, names=None, **options):
    height, width, count = bands.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=bands.dtype, **options) as file:
        if kinds:
            file.colorinterp = [ColorInterp[kind] for kind in kinds.split()]
        if names:
            file.descriptions = names.split()
        file.write(np.moveaxis(bands, -1, 0))
    return path


def seen(path):
    """As training and prediction read a photo, which must also be how a map's windows are read."""
    pixels = read_image(path)
    assert image_size(path) == (160, 120)
    with open_raster(path) as raster:
        np.testing.assert_array_equal(raster.read((10, 50, 90, 70))[0], pixels[50:70, 10:90])
    return pixels.astype(int)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("suffix", [".tif", ".png"])
def test_any_depth_gives_the_same_picture(tmp_path, bits, suffix):
    deep = (SCENE / 255 * (2**bits - 1)).round().astype(np.uint16)
    deep[0, 0] = 65535  # a hot pixel
    cv2.imwrite(str(path := tmp_path / f"a{suffix}"), deep[..., ::-1])
    assert (seen(path)[1:] == SCENE[1:]).all()
    assert (array_to_rgb(deep) == seen(path)).all()


@pytest.mark.parametrize("brightest", [1.9, 40])
def test_glints_do_not_darken_reflectance(tmp_path, brightest):
    reflectance = (SCENE / 255).astype(np.float32)
    reflectance[0, :20] = brightest
    reflectance[0, 20:30] = np.nan
    pixels = seen(tiff(tmp_path / "a.tif", reflectance))
    assert (pixels[1:] == SCENE[1:]).all()
    assert (pixels[0, 0, 0], pixels[0, 20, 0]) == (255, PADDING)


@given(st.integers(2000, 60_000), st.floats(0.5, 4), st.sampled_from(["uint16", "float32"]))
def test_raw_thermal_values_are_stretched(offset, gain, dtype):
    raw = (offset + gain * SCENE[..., 0].astype(float)).astype(dtype)
    raw[:, :10] = 0  # a border
    grey = array_to_rgb(raw)[:, 10:, 0]
    assert np.ptp(grey) > 180
    assert np.corrcoef(grey.ravel(), SCENE[:, 10:, 0].ravel())[0, 1] > 0.99


@pytest.mark.parametrize(("scale", "offset"), [(0.1, -15), (0.05, 290), (1e-4, 0), (1e4, 0)])
def test_any_unit_of_measurement_gives_a_picture(tmp_path, scale, offset):
    assert np.ptp(seen(tiff(tmp_path / "a.tif", (SCENE[..., :1] * scale + offset).astype(np.float32)))) > 180


@pytest.mark.parametrize("kinds", ["gray alpha", "red green blue alpha", "blue green red undefined undefined alpha"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_alpha_and_band_order_follow_the_file(tmp_path, kinds, dtype):
    alpha = np.full((120, 160), 255, np.uint8)
    alpha[:, :30] = 0
    planes = dict(zip(("red", "green", "blue"), np.moveaxis(SCENE, -1, 0), strict=True)) | {"alpha": alpha}
    bands = np.dstack([planes.get(kind, SCENE[..., 0]) for kind in kinds.split()]).astype(dtype)
    pixels = seen(tiff(tmp_path / "a.tif", bands * (np.iinfo(dtype).max // 255), kinds))
    assert (pixels[:, :30] == PADDING).all()
    assert (pixels[:, 30:] == (SCENE[:, 30:, :1] if "gray" in kinds else SCENE[:, 30:])).all()


def test_bands_may_be_named_in_their_descriptions(tmp_path):
    bands = np.dstack([SCENE[..., ::-1], SCENE[..., :2]]).astype(np.uint16) * 257
    assert (seen(tiff(tmp_path / "a.tif", bands, names="Blue Green Red NIR RedEdge", bigtiff="yes")) == SCENE).all()


@pytest.mark.parametrize("mode", ["RGB", "L", "P", "1", "CMYK"])
@pytest.mark.parametrize("orientation", [1, 3, 5, 6, 8])
def test_a_plain_tiff_is_read_as_pillow_shows_it(tmp_path, mode, orientation):
    Image.fromarray(SCENE).convert(mode).save(
        path := tmp_path / "a.tif", tiffinfo={274: orientation}, compression="tiff_lzw"
    )
    with Image.open(path) as picture:
        expected = np.asarray(ImageOps.exif_transpose(picture).convert("RGB"))
    assert image_size(path) == expected.shape[1::-1]
    np.testing.assert_allclose(read_image(path), expected, atol=1)
