import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

import aamjax
from aamjax.cli.main import main


def portrait(scale=1):
    """A drawn face from (80, 60) to (180, 180), which is enough for Viola and Jones."""
    image = Image.new("L", (300, 240), 90)
    draw = ImageDraw.Draw(image)
    draw.ellipse((80, 50, 180, 185), 200)
    for x in (108, 152):
        draw.ellipse((x - 13, 98, x + 13, 112), 50)
        draw.line((x - 15, 90, x + 15, 90), 90, 4)
    draw.ellipse((120, 132, 140, 140), 120)
    draw.ellipse((111, 152, 149, 162), 80)
    return image.filter(ImageFilter.GaussianBlur(3)).resize((300 * scale, 240 * scale))


@pytest.mark.parametrize("scale", [1, 9])
def test_a_face_gets_its_box_in_the_upright_picture(tmp_path, scale):
    exif = Image.Exif()
    exif[0x0112] = 6
    portrait(scale).rotate(90, expand=True).save(tmp_path / "a.jpg", exif=exif)
    Image.new("L", (300, 240)).save(tmp_path / "blank.png")
    assert main(["detect", "--images", str(tmp_path)]) == 0
    names, _, boxes = aamjax.read_objects(tmp_path)
    assert names == ["a.jpg"]
    assert abs(boxes[0] / scale - [70, 60, 190, 180]).max() < 16
    assert main(["detect", "--images", str(tmp_path)]) == 1


def test_a_file_that_is_no_cascade_is_refused(tmp_path):
    (tmp_path / "a.xml").write_text("<a/>")
    for cascade in (tmp_path / "a.xml", "unicorn"):
        with pytest.raises(aamjax.InputError, match="cascade"):
            aamjax.detect([np.zeros((50, 50))], cascade)


def test_real_photographs_of_any_size_get_a_box_around_each_labelled_face(shared_data):
    images, shapes, _ = aamjax.read_labelled(shared_data / "originals")
    for boxes, shape in zip(aamjax.detect(images), shapes, strict=True):
        offsets = abs(boxes.reshape(-1, 2, 2).mean(1) - shape.mean(0)).max(1)
        assert offsets.min() < 0.3 * np.ptp(shape, axis=0).mean()
