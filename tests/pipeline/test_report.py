import base64
import io
import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import aamjax
from aamjax import plots


@pytest.fixture(scope="module")
def fits(new_fish):
    sure = np.linspace(0.9, 0.1, 16)
    return aamjax.Fits(new_fish.shapes + 1, np.full(16, "ok"), sure, None, np.zeros(16, bool))


def test_the_page_stands_alone_puts_doubt_first_and_keeps_names_as_text(
    model, new_fish, fits, tmp_path
):
    names = [f"<script>{number}</script> & é.jpg" for number in range(16)]
    aamjax.report(
        tmp_path / "r.html", new_fish.images, fits, model=model, truth=new_fish.shapes, names=names
    )
    page = (tmp_path / "r.html").read_text("utf-8")
    assert re.findall(r"&lt;script&gt;(\d+)&lt;/script&gt; &amp; é", page) == list(
        map(str, range(15, -1, -1))
    )
    assert "<script" not in page
    assert all(source.startswith("data:image/") for source in re.findall(r'src="([^"]*)', page))
    assert set(re.findall(r'alt="([^"]+)', page)) == {"Error curve", "Shape modes", "Appearance"}


def test_the_page_does_not_show_where_the_images_are_kept(tmp_path, fits):
    images = [tmp_path / f"patient{number % 2}" / f"{number}.png" for number in range(16)]
    aamjax.report(tmp_path / "r.html", images, fits)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "</b> patient1/15.png" in page
    assert tmp_path.name not in page


def test_the_points_are_drawn_where_they_are(tmp_path):
    shape, image = np.array([[50.0, 20], [90, 30], [60, 80]]), np.zeros((100, 140, 3), np.uint8)
    image[16:25, 46:55, 2] = 255
    fits = aamjax.Fits(shape[None], np.array(["ok"]), np.ones(1), None, np.zeros(1, bool))
    aamjax.report(tmp_path / "r.html", [image], fits)
    encoded = re.search(r"jpeg;base64,([^\"]*)", (tmp_path / "r.html").read_text())[1]
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded))))
    red, _, blue = np.moveaxis(pixels[:100, :120].astype(int), -1, 0)
    dot, square = np.argwhere(red - blue > 100), np.argwhere(blue - red > 100)
    assert abs(dot.mean(0) - (square.min(0) + square.max(0)) / 2).max() < 1


def test_the_plots_take_and_return_axes(model, new_fish):
    for draw, arguments in [
        (plots.draw_fit, (new_fish.images[0], {"truth": new_fish.shapes[0]})),
        (plots.draw_shape_mode, (model, 1)),
        (plots.draw_appearance, (model, 0)),
        (plots.draw_error_curves, ({"a": [0.01, 0.02]},)),
    ]:
        axes = Figure().add_subplot()
        assert draw(axes, *arguments) is axes
        assert axes.has_data()


def test_feature_maps_are_shown_in_grey(new_fish, fits, tmp_path):
    maps = [np.dstack([image / 255] * 6) for image in new_fish.images]
    aamjax.report(tmp_path / "r.html", maps, fits)
    source = re.findall(r'base64,([^"]*)', (tmp_path / "r.html").read_text("utf-8"))[-1]
    assert np.median(np.ptp(Image.open(io.BytesIO(base64.b64decode(source))).convert("L"), 1)) > 50


def test_a_contact_sheet_takes_a_shape_with_a_gap(new_fish):
    shapes = new_fish.shapes[:1].copy()
    whole = plots.contact_sheet(new_fish.images[:1], {"fit": shapes}).get_size_inches()
    shapes[0, 3] = np.nan
    sheet = plots.contact_sheet(new_fish.images[:1], {"fit": shapes})
    assert sheet.get_size_inches() == pytest.approx(whole, rel=0.1)
