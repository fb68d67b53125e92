import json
import zipfile
from types import SimpleNamespace

import numpy as np
import pyogrio
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS, Transformer

from penet.core.errors import UserError
from penet.geo.frames import parse_frame
from penet.survey.clouds import Tile
from penet.survey.georeference.reconcile import Reconciled
from penet.survey.labelling.marks import read_marks

POLAND = CRS.from_epsg(2180)  # its axes are northing first
X, Y = 492700.25, 321099.5
LON, LAT = Transformer.from_crs(POLAND, 4326, always_xy=True).transform(X, Y)


def read(path, frame=POLAND, **changes):
    """As for a cloud of 200 m around X, Y."""
    frame, bounds = parse_frame(frame, "test"), np.array([[X - 100, Y - 100, 0], [X + 100, Y + 100, 50]])
    cloud = Reconciled(frame, [Tile(path, frame, bounds)], bounds, [], None)
    survey = SimpleNamespace(**{"class_field": "class", "id_field": "id", "layers": None} | changes)
    return [(m.id, m.name, *m.shape.centroid.coords[0]) for m in read_marks(path, survey, cloud)[0]]


def geojson(path, *features):
    rows = [{"type": "Feature", "properties": p, "geometry": g and g.__geo_interface__} for p, g in features]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": rows}))
    return path


@pytest.mark.parametrize(
    "text",
    [
        f"id,class,x,y\n7.0,słup,{X},{Y}\n",
        f"\ufeffID,Class,Easting (m),Northing (m)\r\n\r\n7, słup ,{X},{Y}\r\n,,,\r\n",
        "Asset register\n\nY;X;CLASS;id\n321 099,5;492.700,25;słup;7\n",
        f'id\tclass\tLatitude\tLongitude\n7\t"słup"\t{LAT}\t{LON}\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "marks.CSV").write_bytes(text.encode())
    assert read(tmp_path / "marks.CSV") == [(7, "słup", pytest.approx(X, abs=1e-3), pytest.approx(Y, abs=1e-3))]


@given(st.floats(-1e7, 1e7), st.floats(-1e7, 1e7), st.sampled_from([",.", ";,", "\t,", ";."]))
def test_table_coordinates_survive(tmp_path_factory, x, y, style):
    path, (separator, decimal) = tmp_path_factory.getbasetemp() / "marks.csv", style
    row = [f"{value:.3f}".replace(".", decimal) for value in (x, y)]
    path.write_text(separator.join(["class", "x", "y"]) + "\n" + separator.join(["pole", *row]))
    assert read(path) == [(1, "pole", pytest.approx(x, abs=1e-3), pytest.approx(y, abs=1e-3))]


@pytest.mark.parametrize("name", ["marks.shp", "marks.gpkg", "marks.geojson"])
@pytest.mark.parametrize("epsg", [2180, 32634, 4326])
def test_layers_are_brought_into_the_clouds_frame(tmp_path, name, epsg):
    point = shapely.Point(*Transformer.from_crs(POLAND, epsg, always_xy=True).transform(X, Y), 5)
    fields = [np.array([7]), np.array(["pole"], object)]
    pyogrio.raw.write(
        tmp_path / name, shapely.to_wkb([point]), fields, ["ID", "Class"], geometry_type="Point Z", crs=f"EPSG:{epsg}"
    )
    assert read(tmp_path / name) == [(7, "pole", pytest.approx(X, abs=0.01), pytest.approx(Y, abs=0.01))]


def test_plain_geojson_is_wgs84_unless_the_survey_is_local(tmp_path):
    path = geojson(tmp_path / "marks.geojson", ({"class": "pole"}, shapely.Point(LON, LAT)))
    assert read(path)[0][2:] == pytest.approx((X, Y), abs=1e-3)
    assert read(path, frame=None)[0][2:] == pytest.approx((LON, LAT))


def test_missing_ids_are_filled_in_and_letter_case_makes_no_new_class(tmp_path):
    rows = [({"class": "Pole", "id": None}, shapely.Point(0, 0)), ({"class": "pole", "id": 1}, shapely.Point(1, 1))]
    assert [row[:2] for row in read(geojson(tmp_path / "m.geojson", *rows), None)] == [(2, "Pole"), (1, "Pole")]


def test_a_repeated_row_is_one_mark_and_a_repeated_id_two(tmp_path):
    (tmp_path / "m.csv").write_text("id,class,x,y\n4,a,1,1\n4,a,1,1\n4,a,2,2\n4-2,a,3,3\n4,a,4,4\n")
    assert [(row[0], row[2]) for row in read(tmp_path / "m.csv", None)] == [(4, 1), ("4-3", 2), ("4-2", 3), ("4-4", 4)]


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_a_shapefile_with_no_prj_with_heights_and_with_parts(tmp_path):
    parts = shapely.MultiPolygon([shapely.box(X - 3, Y - 1, X - 1, Y + 1), shapely.box(X + 1, Y - 1, X + 3, Y + 1)])
    shapes, names = shapely.to_wkb([shapely.force_3d(parts, 9)]), [np.array(["bramka żółta"], object)]
    pyogrio.raw.write(tmp_path / "m.shp", shapes, names, ["CLASS"], geometry_type="MultiPolygon Z")
    assert read(tmp_path / "m.shp") == [(1, "bramka żółta", X, Y)]


def test_a_feature_that_gdal_would_skip_is_noticed(tmp_path):
    path = geojson(tmp_path / "m.geojson", *(({"class": "a"}, shapely.Point(n, n)) for n in range(3)))
    path.write_text(path.read_text().replace('"Feature"', '"Featur"', 1))
    with pytest.raises(UserError, match="lack"):
        read(path, None)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ([], "holds no marks"),
        ([({"kind": "pole"}, shapely.Point(1, 1))], "no field 'class'.*class_field=.*kind"),
        ([({"class": "a"}, shapely.Point(1, 1)), ({"class": None}, shapely.Point(2, 2))], "feature 2.*empty"),
        ([({"class": "pole"}, shapely.LineString([(0, 0), (1, 1)]))], "LineString"),
        ([({"class": "pole"}, None)], "no usable position"),
        ([({"class": "pole"}, shapely.Point(X, Y))], "longitude and latitude, but holds other"),
    ],
)
def test_bad_layers_are_refused(tmp_path, features, message):
    with pytest.raises(UserError, match=message):
        read(geojson(tmp_path / "marks.geojson", *features))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("class,x,y\npole,1,2\n\npole,one,2\n", "line 4: the coordinate 'one'"),
        ("class,x,y\npole,1,5,2,5\n", "line 2: more cells"),
        ("class,a,b\npole,1,2\n", "no coordinate columns"),
        ("class,lon,lat\npole,19,50\n", "neither the cloud nor the cameras state a CRS"),
    ],
)
def test_bad_tables_are_refused(tmp_path, text, message):
    (tmp_path / "marks.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read(tmp_path / "marks.csv", frame=None)


@pytest.mark.parametrize("row", [f"class,x,y\npole,{Y},{X}", f"class,lon,lat\npole,{LAT},{LON}"])
def test_swapped_axes_are_put_right(tmp_path, row):
    (tmp_path / "marks.csv").write_text(row)
    assert read(tmp_path / "marks.csv")[0][2:] == pytest.approx((X, Y), abs=1e-3)


def test_marks_that_state_nothing_share_the_clouds_feet(tmp_path):
    (tmp_path / "marks.csv").write_text(f"class,x,y\npole,{X / 0.3048},{Y / 0.3048}")
    assert read(tmp_path / "marks.csv", frame="feet")[0][2:] == pytest.approx((X, Y), abs=1e-3)


def test_layers_may_name_the_class_and_count_their_own_ids(tmp_path):
    path, line = tmp_path / "site.gpkg", shapely.LineString([(X, Y), (X + 9, Y)])
    for name, shape in {"pole": shapely.Point(X, Y), "gate": line.buffer(1), "track": line}.items():
        pyogrio.raw.write(path, shapely.to_wkb([shape]), [], [], layer=name, geometry_type="Unknown", crs="EPSG:2180")
    marks = read(path, class_field="layer", id_field="fid", layers="Pole, gate")
    assert [mark[:2] for mark in marks] == [("pole-1", "pole"), ("gate-1", "gate")]
    with pytest.raises(UserError, match=r"no field 'class'.*layer.*layers="):
        read(path)
    with pytest.raises(UserError, match=r"Choose from: .*track"):
        read(path, layers="masts")


@pytest.mark.parametrize("name", ["marks.kml", "marks.kmz"])
def test_kml_folders_and_extended_data(tmp_path, name):
    def folder(title, id_, geometry):
        data = f'<Data name="class"><value>{title}</value></Data><Data name="id"><value>{id_}</value></Data>'
        placemark = f"<Placemark><ExtendedData>{data}</ExtendedData>{geometry}</Placemark>"
        return f"<Folder><name>{title}s</name>{placemark}</Folder>"

    ring = " ".join(f"{LON + a * 1e-5},{LAT + b * 1e-5},0" for a, b in ((-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)))
    ring = f"<LinearRing><coordinates>{ring}</coordinates></LinearRing>"
    polygon = f"<Polygon><outerBoundaryIs>{ring}</outerBoundaryIs></Polygon>"
    body = folder("pole", 7, f"<Point><coordinates>{LON},{LAT},0</coordinates></Point>") + folder("gate", 9, polygon)
    text = f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{body}</Document></kml>'
    (tmp_path / "marks.kml").write_text(text)
    with zipfile.ZipFile(tmp_path / "marks.kmz", "w") as archive:
        archive.writestr("doc.kml", text)
    place = pytest.approx(X, abs=0.01), pytest.approx(Y, abs=0.01)
    assert read(tmp_path / name) == [(7, "pole", *place), (9, "gate", *place)]


@pytest.mark.parametrize("name", ["marks.csv", "marks.dxf"])
def test_outlines_as_cad_and_databases_write_them(tmp_path, name):
    outline = shapely.box(X - 1, Y - 2, X + 1, Y + 2)
    if name.endswith("csv"):
        (tmp_path / name).write_text(f'Layer,WKT\ngate,"{outline}"\n')
    else:
        shapes = shapely.to_wkb([shapely.LineString(outline.exterior)])
        pyogrio.raw.write(tmp_path / name, shapes, [np.array(["gate"], object)], ["Layer"], geometry_type="LineString")
    assert read(tmp_path / name, class_field="layer") == [(1, "gate", pytest.approx(X), pytest.approx(Y))]


def write_pole(path, name="słup", **options):
    fields = [np.array([name], object)], ["class"]
    pyogrio.raw.write(path, shapely.to_wkb([shapely.Point(X, Y)]), *fields, geometry_type="Point", **options)
    return path


@pytest.mark.parametrize("number", [0, -1])
def test_a_geopackage_with_an_undefined_crs_is_in_the_clouds_frame(tmp_path, number):
    assert read(write_pole(tmp_path / "marks.gpkg", layer_options={"SRID": number})) == [(1, "słup", X, Y)]


def test_a_shapefile_that_names_no_encoding_is_utf8_or_refused(tmp_path):
    for encoding in ("UTF-8", "CP1250"):
        path = write_pole(tmp_path / f"{encoding}.shp", encoding=encoding, crs="EPSG:2180")
        assert read(path)[0][1] == "słup"
        path.with_suffix(".cpg").unlink()
    assert read(tmp_path / "UTF-8.shp")[0][1] == "słup"
    with pytest.raises(UserError, match=r"\.cpg"):
        read(tmp_path / "CP1250.shp")
