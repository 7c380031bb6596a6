import pytest

import aamjax
from aamjax.cli.main import main
from experiments.subsets import write_folder
from tests.helpers import SMALL


@pytest.fixture(scope="module")
def folder(tmp_path_factory, fish, new_fish, model):
    folder = tmp_path_factory.mktemp("commands")
    write_folder(folder / "train", fish)
    write_folder(folder / "new", new_fish)
    aamjax.save_model(model, folder / "fish.aam")
    (folder / "labels.csv").write_text("image,x0,y0,x1,y1,x2,y2\na.jpg,1,2,3,4,5,7\n")
    return folder


@pytest.fixture
def run(folder, monkeypatch, capsys):
    """Run a command line in the folder, with a recipe that is quick."""
    monkeypatch.chdir(folder)
    monkeypatch.setitem(aamjax.recipes.PRESETS, "default", SMALL)

    def run(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    return run
