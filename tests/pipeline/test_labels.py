"""Labels that are wrong, and which to make next."""

import numpy as np
import pytest
from PIL import Image

import aamjax
from aamjax import Labelled


def first(data, count):
    return Labelled(data.images[:count], data.shapes[:count].copy(), data.boxes[:count])


def test_swapped_reversed_and_misplaced_labels_are_named_and_no_others(fish):
    images, shapes, _ = first(fish, 24)
    assert aamjax.check_labels(images, shapes)[:2] == ("", {})
    shapes[3, [2, 9]], shapes[7], shapes[12] = shapes[3, [9, 2]], shapes[7, ::-1], shapes[12] + 14
    shapes[15, 4] = np.nan
    names = [f"p{number}" for number in range(shapes.shape[1])]
    assert aamjax.check_labels(images, shapes, names).suspects == {
        3: "landmarks p2 and p9 seem swapped",
        7: "the order seems reversed",
        12: "it may be of another image",
    }


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda shape, image: shape / 2, "0.5 times"),
        (lambda shape, image: shape * 2, "2 times"),
        (lambda shape, image: shape * [1, -1] + [0, len(image) - 1], "from the bottom"),
    ],
)
def test_a_mistake_that_all_labels_share_is_named(fish, change, cause):
    images, shapes, _ = first(fish, 12)
    changed = np.array([change(*pair) for pair in zip(shapes, images, strict=True)])
    assert cause in aamjax.check_labels(images, changed).misreading


def test_near_copies_and_a_folders_frames_are_one_subject(fish, tmp_path):
    images, shapes, _ = first(fish, 12)
    images[5], shapes[5] = np.roll(images[0], 2, 1) // 2, shapes[0] + [2, 0]
    subjects = aamjax.check_labels(images, shapes).subjects
    assert subjects[5] == subjects[0]
    assert len(set(subjects)) > 5
    paths = [tmp_path / f"video{number // 4}" / f"{number}.png" for number in range(12)]
    for path, image in zip(paths, fish.images, strict=False):
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(path)
    subjects = aamjax.check_labels(paths, fish.shapes[:12]).subjects
    assert subjects.tolist() == [0] * 4 + [1] * 4 + [2] * 4


def test_the_report_shows_an_odd_label_first(fish, tmp_path):
    images, shapes, _ = first(fish, 12)
    shapes[8] = shapes[8, ::-1]
    status, sure = np.array(["doubtful"] + ["labelled"] * 11), np.r_[0.1, np.ones(11)]
    aamjax.report(tmp_path / "r.html", images, aamjax.Fits(shapes, status, sure, None, sure < 0))
    captions = (tmp_path / "r.html").read_text().split("<figcaption>")
    assert captions[1].startswith("<b>Check:</b> 8, labelled, the order seems reversed")
    assert captions[2].startswith("<b>0.10</b> 0, doubtful")


def test_a_first_set_has_one_of_each_kind_the_commonest_first_and_nothing_blank(fish, tmp_path):
    kinds = [0, 1, 1, 1, 1, 2, 2, 0, 1]
    images = [fish.images[kind] // 2 + number for number, kind in enumerate(kinds)]
    images += [np.zeros((50, 50), np.uint8), tmp_path / "missing.png"]
    chosen = [kinds[row] for row in aamjax.suggest(images, 3)]
    assert (chosen[0], sorted(chosen)) == (1, [0, 1, 2])
    assert sorted(aamjax.suggest(images, 50)) == list(range(9))
    with pytest.raises(aamjax.InputError, match="1 or more"):
        aamjax.suggest(images, 0)


def test_a_model_suggests_what_it_fits_worst_and_never_what_is_labelled(model, fish):
    (images, _, boxes), labelled = first(fish, 16), first(fish, 8)
    chosen = aamjax.suggest(images, 20, boxes, model=model, labelled=labelled)
    assert chosen[0] == aamjax.fit(model, images, boxes).confidence.argmin()
    assert chosen[0] != aamjax.suggest(images, 1, boxes, labelled=labelled)[0]
    assert sorted(chosen) == list(range(8, 16))
    with pytest.raises(aamjax.InputError, match="No image is left"):
        aamjax.suggest(labelled.images, 1, labelled.boxes, labelled=labelled)


def test_two_float_channels_are_not_taken_for_grey_and_transparency(fish, caplog):
    aamjax.io.images._last_channel_unused.cache_clear()
    images = [np.dstack([aamjax.read_image(x) / 255] * 2) for x in fish.images[:6]]
    assert not aamjax.check_labels(images, fish.shapes[:6], floats=True).misreading
    assert "transparency" not in caplog.text


def test_copies_of_labels_that_are_kept_elsewhere_are_not_suggested_first(fish):
    images = [fish.images[kind] // 2 + number for number, kind in enumerate([0, 1, 1, 1, 1])]
    labelled = Labelled(fish.images[1:2], fish.shapes[1:2])
    assert aamjax.suggest(images, 1)[0] > 0
    assert aamjax.suggest(images, 1, labelled=labelled).tolist() == [0]


def test_rows_of_one_array_are_different_images(fish):
    images, shapes = [image[..., 1] for image in fish.images[:12]], fish.shapes[:12]
    height, width = np.max([image.shape for image in images], 0)
    padded = [np.pad(x, ((0, height - len(x)), (0, width - x.shape[1])), "edge") for x in images]
    listed, stacked = (aamjax.check_labels(x, shapes).subjects for x in (padded, np.stack(padded)))
    assert stacked.tolist() == listed.tolist()
