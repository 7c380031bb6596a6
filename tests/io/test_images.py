import cv2
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from aamjax import InputError, read_image
from aamjax.io import images
from aamjax.io.crops import cut_crops
from aamjax.placement import Crop

GREY = np.uint8(np.add.outer(np.arange(100), 3 * np.arange(40)))


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        *((f"{m}.png", Image.fromarray(GREY).convert(m)) for m in ("L", "LA", "RGB", "RGBA", "P")),
        ("cmyk.tif", Image.fromarray(GREY).convert("CMYK")),
        ("16.png", Image.fromarray(np.uint16(GREY) * 257)),
        ("12.tif", Image.fromarray(np.uint16(GREY) * 16)),
        ("float.tif", Image.fromarray(np.float32(GREY / 255))),
    ],
)
def test_every_kind_of_file_gives_the_clean_picture(tmp_path, name, picture):
    picture.save(tmp_path / name)
    assert_array_equal(read_image(tmp_path / name), GREY)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_upright_as_in_a_viewer(tmp_path, orientation, suffix):
    path, exif = tmp_path / f"a.{suffix}", Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(GREY).save(path, exif=exif)
    with path.open("rb") as file, Image.open(file) as stored:
        upright = ImageOps.exif_transpose(stored)
    assert upright.size == ((100, 40) if orientation > 4 else (40, 100))
    assert images.image_size(path) == upright.size
    assert_array_equal(read_image(path), upright)


@pytest.mark.parametrize("scale", [0.6, 1, 2.6, 9, 21])
@pytest.mark.parametrize("kind", ["array", "rgb", "jpeg", "turned jpeg"])
def test_a_spot_stays_in_place_through_reduction_and_cropping(tmp_path, scale, kind):
    y, x = np.mgrid[:803, :605]
    source = np.uint8(250 * np.exp(-((x - 301.3) ** 2 + (y - 420.8) ** 2) / (18 * scale**2)))
    if "jpeg" in kind:
        exif, pixels, source = Image.Exif(), source, tmp_path / "a.jpg"
        exif[0x0112] = 6 if "turned" in kind else 1
        Image.fromarray(np.rot90(pixels) if "turned" in kind else pixels).save(
            source, exif=exif, quality=98
        )
    elif kind == "rgb":
        source = np.dstack([source] * 3)
    linear = scale * np.array([[0.8, -0.6], [0.6, 0.8]])
    transform = np.c_[linear, [301.3, 420.8] - linear @ [14, 17]]
    crops, sizes = cut_crops(Crop(32, 32, 16, 1), [source], transform[None])
    weights = crops[0, 0] / crops.sum()
    assert_allclose(
        [weights.sum(0) @ np.arange(32), weights.sum(1) @ np.arange(32)], [14, 17], atol=0.06
    )
    assert sizes.tolist() == [[605, 803]]


def test_fine_detail_in_a_large_object_does_not_alias():
    stripes = np.tile(np.uint8([0, 255]), (400, 200))
    crops, _ = cut_crops(Crop(16, 16, 8, 1), [stripes], np.array([[[10.0, 0, 50], [0, 10, 50]]]))
    assert abs(crops - 127.5).max() < 2


def test_an_image_past_the_limit_is_refused_before_decoding(tmp_path, monkeypatch):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match=r"a\.png.*megapixels"):
        read_image(tmp_path / "a.png")


def test_12_bits_survive_colour_files_and_burnt_in_markers(tmp_path):
    deep = np.uint16(GREY) * 16
    cv2.imwrite(tmp_path / "rgb.png", np.dstack([deep] * 3))
    assert_array_equal(read_image(tmp_path / "rgb.png"), GREY)
    deep[0, :9] = 65535
    assert_array_equal(read_image(deep)[1:], GREY[1:])


def test_deep_files_of_any_layout_give_the_clean_picture(tmp_path):
    deep, rgb = np.uint16(GREY) * 257, np.dstack([GREY] * 3)
    tifffile.imwrite(tmp_path / "white.tif", 65535 - deep, photometric="miniswhite")
    tifffile.imwrite(tmp_path / "lzw.tif", np.uint32(GREY) << 24, compression="lzw")
    tifffile.imwrite(tmp_path / "float.tif", np.float32(rgb / 255), photometric="rgb")
    tifffile.imwrite(
        tmp_path / "planes.tif", np.stack([deep] * 3), photometric="rgb", planarconfig="separate"
    )
    (tmp_path / "12.ppm").write_bytes(
        b"P6 40 100 4095\n" + (rgb.astype(">u2") * 16).astype(">u2").tobytes()
    )
    for path in tmp_path.iterdir():
        assert_array_equal(read_image(path), GREY, path.name)


def test_floats_run_from_0_to_1_whatever_one_pixel_does():
    picture = GREY / 255
    picture[0, 0] = 1.001
    assert_array_equal(read_image(picture)[1:], GREY[1:])
    with pytest.raises(InputError, match="from 0 to 1"):
        read_image(GREY.astype(float))


@pytest.mark.parametrize("exif", [b"Exif\0\0II*\0\x08\0", b"Exif\0\0XX\0*" + b"\xff" * 20])
def test_damaged_exif_means_upright(tmp_path, exif):
    Image.fromarray(GREY).save(tmp_path / "a.jpg", exif=exif, dpi=(72, 72))
    assert read_image(tmp_path / "a.jpg").shape == GREY.shape


@pytest.mark.filterwarnings("error")
def test_an_image_within_the_limit_is_not_called_an_attack(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 14000 7000 255\n")
    assert images.image_size(tmp_path / "a.pgm") == (14000, 7000)
