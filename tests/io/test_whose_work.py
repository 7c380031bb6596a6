"""A fit is a label only once it is corrected, and an output is replaced only if nothing is lost."""

import errno
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import aamjax
from aamjax import InputError, convert, read_annotations, read_labelled
from aamjax.io import replacing, writing
from aamjax.io.outputs import Outputs
from tests.io.samples import SHAPE, deeplabcut, table

OUTPUTS = {"o.csv": None, "o.tps": None, "o.json": None, "o.xml": None, "o.pts": None}
OUTPUTS |= {"o.ljson": None, "CollectedData_o.csv": None, "labels": "yolo"}


@pytest.fixture
def fits(put):
    """Three images' fits, of which the first point of b.png alone has an x near 41."""
    names = [put(f"{name}.png").name for name in "abc"]
    shapes = SHAPE + np.random.default_rng(0).uniform(0, 0.4, (3, 4, 2))
    shapes[1, 0, 0] = 41.25
    found = aamjax.Fits(shapes, np.array(["ok"] * 3), np.ones(3) / 2, None, np.zeros(3, bool))
    aamjax.write_annotations("fits.csv", found.records(names))
    return "fits.csv"


def edit(path, pattern, new):
    path = Path(path)
    file = next(path.glob("b.*")) if path.is_dir() else path
    text, count = re.subn(pattern, new, file.read_text(), flags=re.MULTILINE)
    assert count
    file.write_text(text)


def correct(path):
    edit(path, r'\b4[12]\.250*1?\d*|(?<=x=")41|\b0\.3437\d*', "0.3" if path == "labels" else "36")


def statuses(path):
    return [record.status for record in read_annotations(path, ".").records]


@pytest.mark.parametrize("out", OUTPUTS)
def test_only_a_corrected_fit_is_a_label_in_any_format_and_through_convert(fits, caplog, out):
    convert(fits, out, format=OUTPUTS[out])
    with pytest.raises(InputError, match="only fits that nobody has corrected"):
        read_labelled(out, images=".")
    correct(out)
    convert(out, "again.tps", ".")
    for path in (out, "again.tps"):
        images, shapes, _ = read_labelled(path, images=".")
        assert [image.name for image in images] == ["b.png"]
        assert_allclose(shapes[0, 0, 0], 36, atol=1)
        assert f"{path}: 2 fits that nobody has corrected" in caplog.text
    with pytest.raises(InputError, match="has changed since aamjax wrote it"):
        convert(fits, out, format=OUTPUTS[out])


@pytest.mark.parametrize("out", ["o.csv", "o.tps", "o.json", "o.xml"])
def test_statuses_survive_a_move_without_the_sidecar(fits, out):
    convert(fits, out)
    Path("far/away").mkdir(parents=True)
    assert statuses(shutil.move(out, f"far/away/new{out}")) == ["ok"] * 3


@pytest.mark.parametrize("digits", [0, 1, 2, 3, 5])
def test_a_tool_that_rounds_and_drops_our_comments_corrects_nothing(fits, digits):
    convert(fits, "o.tps")
    edit("o.tps", r"^COMMENT.*\n", "")
    edit("o.tps", r"\d+\.\d+", lambda number: f"{float(number[0]):.{digits}f}")
    assert statuses("o.tps") == ["ok"] * 3
    assert statuses(shutil.copy("o.tps", "saved_as.tps")) == ["ok" * bool(digits)] * 3


def test_a_fit_that_is_copied_among_labels_is_still_a_fit(fits):
    convert(fits, "o.pts")
    correct("o.pts")
    assert statuses(shutil.copytree("o.pts", "few")) == ["ok", "", "ok"]


def test_a_cleared_status_is_no_correction_but_a_typed_one_is(fits):
    edit(fits, "^a.png,ok", "a.png,")
    edit(fits, "^b.png,ok", "b.png,Checked")
    assert [image.name for image in read_labelled(fits).images] == ["b.png"]


def test_a_corrected_failure_is_kept(put):
    put("a.png")
    aamjax.write_landmark_csv("a.csv", ["a.png"], SHAPE[None] + 0.125, ["diverged"], [0])
    edit("a.csv", r"93\.1250", "90")
    convert("a.csv", "a.tps")
    assert read_labelled("a.tps").shapes[0, 1].tolist() == [90, 26.125]


@pytest.mark.parametrize(
    ("out", "pattern", "new"),
    [
        ("o.csv", r"$(?=\n)", ",note"),
        ("o.csv", r"^c.png.*\n", ""),
        ("o.csv", r"\A", "Batch 2\n"),
        ("o.tps", "ID=1", "ID=queen"),
        ("o.tps", "ID=1", "ID=1\nSCALE=0.1"),
        ("o.tps", "ID=1", "ID=1\nCOMMENT=torn"),
        ("o.tps", "IMAGE=b", "CURVES=1\nPOINTS=1\n1 2\nIMAGE=b"),
    ],
)
def test_any_change_to_an_output_keeps_it(fits, out, pattern, new):
    for _ in range(2):
        convert(fits, out)
    edit(out, pattern, new)
    changed = Path(out).read_bytes()
    with pytest.raises(InputError, match="would be lost"):
        convert(fits, out)
    assert Path(out).read_bytes() == changed
    convert(fits, out, overwrite=True)
    assert Path(out).read_bytes() != changed


def test_changes_that_are_all_in_the_labels_may_be_replaced(fits):
    convert(fits, "o.tps")
    correct("o.tps")
    convert("o.tps", "few.csv")
    labels = read_annotations("few.csv").records
    Outputs([]).annotations(Path("o.tps"), None, Path("few.csv"), labels, learns=True)
    other = labels[1]._replace(points=SHAPE)
    for others in (labels[:1], [other]):
        with pytest.raises(InputError, match=r"would be lost: see o\.tps, line 9"):
            Outputs([]).annotations(Path("o.tps"), None, Path("few.csv"), others, learns=True)
    edit("o.tps", "ID=2", "ID=2\nSCALE=0.1")
    with pytest.raises(InputError, match="would be lost"):
        Outputs([]).annotations(Path("o.tps"), None, Path("few.csv"), labels, learns=True)


def test_the_last_copy_of_labels_is_kept(fits, put):
    for _ in range(2):
        convert(put("mine.csv", table("a.png")), "o.tps")
    Path("mine.csv").unlink()
    with pytest.raises(InputError, match="holds labels"):
        convert(fits, "o.tps")


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_correction_during_a_run_is_kept_and_so_are_the_new_fits(fits, monkeypatch, overwrite):
    convert(fits, "o.tps")
    write = writing.write_files
    monkeypatch.setattr(replacing, "write_files", lambda *x: (write(*x), correct("o.tps")))
    with pytest.raises(InputError, match=r"It is kept, and the new one is .*o\.new\.tps"):
        convert(fits, "o.tps", overwrite=overwrite)
    assert (statuses("o.tps"), statuses("o.new.tps")) == (["ok", "labelled", "ok"], ["ok"] * 3)


def test_two_runs_never_share_an_output(fits):
    first = Outputs([])
    first.annotations(Path("o.csv"), None)
    with first.held(), pytest.raises(InputError, match="Another run is writing"):
        convert(fits, "o.csv")
    assert convert(fits, "o.csv") == 3
    assert not list(Path().glob(".*.lock"))


@pytest.mark.parametrize("out", ["o.tps", "o.pts"])
@pytest.mark.parametrize("step", ["open_text", "move_over"])
def test_after_a_full_disk_or_a_kill_the_same_command_finishes(fits, monkeypatch, out, step):
    owner = writing if step == "open_text" else replacing
    usual, calls = getattr(owner, step), iter([0])

    def failing(*arguments, **options):
        if next(calls, None) is None:
            raise OSError(errno.ENOSPC, "")
        return usual(*arguments, **options)

    aamjax.write_landmark_csv("old.csv", ["a.png", "b.png"], [SHAPE + 0.25] * 2, ["ok"] * 2, [1, 1])
    convert("old.csv", out)
    with monkeypatch.context() as patch:
        patch.setattr(owner, step, failing)
        with pytest.raises(InputError, match="too full"):
            convert(fits, out)
    assert set(statuses(out)) == {"ok"}
    convert(fits, out)
    assert statuses(out) == ["ok"] * 3


def test_a_folder_keeps_the_statuses_of_an_earlier_runs_files(fits):
    convert(fits, "o.pts")
    aamjax.write_landmark_csv("more.csv", ["d.png"], [SHAPE + 0.25], ["ok"], [1])
    convert("more.csv", "o.pts")
    convert(fits, "o.pts")
    assert statuses("o.pts") == ["ok"] * 4


def test_labels_are_kept_once_their_source_has_moved_on(put):
    convert(put("results.csv", table("a.png")), "all.csv")
    convert(put("results.csv", table("a.png", "b.png", shape=SHAPE + 1)), "all.csv")
    with pytest.raises(InputError, match="holds labels"):
        convert(put("results.csv", table("c.png")), "all.csv")
    assert aamjax.read_landmarks("all.csv").names == ["a.png", "b.png"]


def test_fits_are_known_from_a_folder_above_them(fits, put):
    frames = [put(f"project/labeled-data/v{n}/a.png") for n in (1, 2)]
    put(frames[0].with_name("CollectedData_me.csv"), deeplabcut(frames[0]))
    convert(fits, frames[1].with_name("CollectedData_me.csv"))
    convert(fits, "set/labels", format="yolo")
    assert (statuses("project"), statuses("set")) == (["", "ok", "ok", "ok"], ["ok"] * 3)


def test_an_object_that_is_no_longer_fitted_leaves_no_file(fits):
    aamjax.write_landmark_csv("two.csv", ["a.png"] * 2, [SHAPE + 0.25] * 2, ["ok"] * 2, [1, 1])
    convert("two.csv", "o.pts")
    convert(fits, "o.pts")
    assert sorted(path.name for path in Path("o.pts").iterdir()) == ["a.pts", "b.pts", "c.pts"]


def test_a_folder_of_labels_from_two_sources_is_a_copy_of_neither(fits, put):
    convert(put("first.csv", table("a.png", "b.png")), "o.pts")
    convert(put("second.csv", table("d.png", "e.png")), "o.pts")
    Path("first.csv").unlink()
    with pytest.raises(InputError, match="holds labels"):
        convert(fits, "o.pts")


def test_a_source_whose_name_begins_as_the_outputs_is_still_watched(fits, put):
    convert(put("mine.csv", table("a.png", "b.png")), "labels_old", format="pts")
    convert("labels_old", "labels", format="pts")
    Path("labels_old/a.pts").unlink()
    with pytest.raises(InputError, match="holds labels"):
        convert(fits, "labels", format="pts")


def test_labels_that_replace_fits_leave_no_statuses_behind(fits, put):
    convert(fits, "o.tps")
    put("mine.csv", table("a.png"))
    for _ in range(2):
        convert("mine.csv", "o.tps")
    assert not Path("o.tps.status.csv").exists()


def test_a_starting_shapes_visibility_does_not_correct_its_fit(fits):
    records = [x._replace(notes=(("v0", "0"),)) for x in read_annotations(fits).records]
    aamjax.write_annotations("noted.csv", records)
    assert statuses("noted.csv") == ["ok"] * 3


def test_a_visibility_that_a_person_adds_to_fits_hides_its_point(fits):
    header, *rows = Path(fits).read_text().splitlines()
    marked = [f"{row},{min(number, 1)}" for number, row in enumerate(rows)]
    Path(fits).write_text("\n".join([header + ",v0", *marked]))
    hidden = [np.isnan(x.points).any(1).nonzero()[0] for x in read_annotations(fits).records]
    assert [x.tolist() for x in hidden] == [[0], [], []]
