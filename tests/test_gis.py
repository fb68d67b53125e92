"""Writing GIS layers, laying layers over a map, and counting by zone."""

import json
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from penet.core.errors import UserError
from penet.formats.gis import write_layer
from penet.geo.frames import parse_frame
from penet.geo.layers import read_layers
from penet.geo.maps import MapGrid, laid_over
from penet.geo.zones import OUTSIDE, Zones

UTM = "EPSG:32633"
X, Y = 500_000, 5_000_000
SITE = shapely.box(X, Y, X + 100, Y + 100)
ODD = "<b>słup & ]]> 电杆"


def reprojected(shapes, source, target):
    change = pyproj.Transformer.from_crs(source, target, always_xy=True)
    return shapely.transform(shapes, change.transform, interleaved=False)


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "kml", "shp"])
def test_every_format_reads_back_with_its_fields_in_place(tmp_path, suffix):
    path = tmp_path / f"objects.{suffix}"
    points = shapely.points([[X + 1, Y + 2, 30], [X + 3, Y + 4, 31]])
    fields = {"id": [7, 9], "class": [ODD, "car"], "footprint_length": [4.5, np.nan], "footprint_width": [2.0, 1.0]}
    write_layer(path, points, "Point Z", fields, UTM, {"made_by": "penet <1>"})
    (layer,) = read_layers(path)
    assert shapely.distance(laid_over(layer, parse_frame(UTM, ""), SITE, path), points).max() < 1e-3
    assert (list(map(int, layer.column("id"))), layer.column("class")) == ([7, 9], [ODD, "car"])
    assert (layer.column("footprint_length")[0], layer.column("footprint_width")) == (4.5, [2, 1])
    if suffix == "kml":
        tree = ElementTree.parse(path)
        assert [name.text for name in tree.iterfind(".//{*}Placemark/{*}name")] == [f"{ODD} 7", "car 9"]
        assert tree.findtext("{*}Document/{*}ExtendedData/{*}Data/{*}value") == "penet <1>"
    if suffix == "gpkg":
        assert pyogrio.read_info(path)["dataset_metadata"] == {"made_by": "penet <1>"}


@pytest.mark.parametrize("suffix", ["kml", "shp"])
def test_a_layer_may_be_empty(tmp_path, suffix):
    fields = {"id": np.zeros(0, int), "class": np.zeros(0, str)}
    write_layer(tmp_path / f"none.{suffix}", np.zeros(0, object), "Polygon", fields, UTM)
    assert read_layers(tmp_path / f"none.{suffix}") == []


def test_a_local_frame_makes_a_shapefile_but_no_kml(tmp_path):
    write_layer(tmp_path / "local.shp", [SITE], "Polygon", {"id": [1]}, None)
    assert read_layers(tmp_path / "local.shp")[0].shapes[0].equals(SITE)
    with pytest.raises(UserError, match="KML is always in longitude and latitude"):
        write_layer(tmp_path / "local.kml", [SITE], "Polygon", {"id": [1]}, None)
    assert not (tmp_path / "local.kml").exists()


@pytest.mark.parametrize("crs", [UTM, "EPSG:3857", "EPSG:4326", "+proj=utm +zone=33 +datum=WGS84 +units=ft"])
def test_resolution_is_in_metres_on_the_ground(crs):
    corners = shapely.get_coordinates(reprojected(shapely.points([[X, Y], [X + 0.05, Y], [X, Y - 0.05]]), UTM, crs))
    grid = MapGrid((100, 100), np.column_stack([*(corners[1:] - corners[0]), corners[0]]), parse_frame(crs, ""))
    assert grid.resolution == pytest.approx(0.05, rel=1e-3)
    assert grid.ground == pytest.approx(np.diag([0.05, -0.05]), abs=1e-4)


def zones_of(folder, shapes, fields, crs=UTM, field=None):
    write_layer(folder / "zones.gpkg", reprojected(shapes, UTM, crs), "Unknown", fields, crs)
    return Zones.read(folder / "zones.gpkg", UTM, [SITE], field)


def test_objects_are_counted_by_the_zone_of_their_middle(tmp_path):
    corners = [(0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10), (0, 0, 25, 10), (90, 0, 130, 10)]
    shapes = shapely.box(*(np.array(corners) + np.tile([X, Y], 2)).T)
    zones = zones_of(tmp_path, shapes, {"Name": ["a", "b", "b", "both", "edge"]}, "EPSG:4326")
    objects = shapely.buffer(shapely.points([[X + x, Y + 5] for x in (9, 22, 45, 70)]), 3)
    counts = zones.count(objects, np.array([0, 1, 1, 0]), ["car", "tree"])
    assert {name: list(row.values()) for name, row in counts.items()} == {
        "a": [1, 0],
        "b": [0, 2],
        "both": [1, 1],
        "edge": [0, 0],
        OUTSIDE: [1, 0],
    }
    assert zones.of(objects) == ["a; both", "b; both", "b", ""]
    assert zones.mapped == [1, 1, 1, 0.25]
    assert zones.count(objects[:0], np.zeros(0, int), ["car"])["a"] == {"car": 0}


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), max_size=30))
def test_zones_that_divide_a_site_count_each_object_once(places):
    cells = np.array([shapely.box(x, y, x + 2, y + 2) for x in (0, 2, 4) for y in (0, 2, 4)])
    zones = Zones(list("abcdefghi"), cells, [1] * 9)
    counts = zones.count(shapely.points(np.reshape(places, (-1, 2))), np.zeros(len(places), int), ["car"])
    assert OUTSIDE not in counts
    assert sum(row["car"] for row in counts.values()) == len(places)


def test_zones_as_people_draw_them(tmp_path):
    bow_tie = shapely.Polygon([(X, Y), (X + 10, Y + 10), (X + 10, Y), (X, Y + 10)])
    zones = zones_of(tmp_path, np.array([bow_tie, SITE.exterior, SITE.centroid]), {"block": ["n", "s", "gate"]})
    assert (zones.names, shapely.area(zones.shapes).round().tolist()) == (["n", "s"], [50, 10_000])
    feature = {"type": "Feature", "properties": {}, "geometry": SITE.__geo_interface__}
    (tmp_path / "own.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    assert Zones.read(tmp_path / "own.geojson", UTM, [SITE]).names == ["zone 1"]


@pytest.mark.parametrize(
    ("shape", "field", "cause"),
    [
        (SITE.centroid, None, "holds no polygons"),
        (shapely.box(X - 900, Y, X - 800, Y + 5), None, "No zone of .* is on the map"),
        (SITE, "plot", "has no field 'plot'"),
    ],
)
def test_useless_zones_are_refused(tmp_path, shape, field, cause):
    with pytest.raises(UserError, match=cause):
        zones_of(tmp_path, np.array([shape]), {"name": ["a"]}, field=field)
