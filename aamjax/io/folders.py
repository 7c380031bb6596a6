"""Finding the image that a name means, among the files of some folders."""

import functools
import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from aamjax.errors import InputError
from aamjax.io import suffixes
from aamjax.io.files import list_files, suffix_of
from aamjax.io.formats.deeplabcut import FRAME
from aamjax.io.names import NameIndex, same_ending

_log = logging.getLogger("aamjax")
_NO_PICTURES = {".aam", ".db", ".html", ".ini", ".log", ".md", ".npz", ".py", ".r", ".yaml", ".yml"}
_NO_PICTURES |= {".tsv", *suffixes.ANNOTATIONS, *suffixes.OTHER_ANNOTATIONS} - {".gz"}


class ImageFolder:
    """A folder's images, listed once, and found by any of their names."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._listings: dict[str, NameIndex] = {}

    @functools.cached_property
    def _files(self) -> list[str]:
        if not self.path.is_dir():
            raise InputError(f"{self.path} is not a folder. Give the folder that holds the images.")
        return list_files(self.path, _has_labels_drawn_on)

    @functools.cached_property
    def index(self) -> NameIndex:
        """Its images, with those of its subfolders."""
        return NameIndex(list(filter(_is_image, self._files)))

    def report_unread(self) -> None:
        """Name the files that may be pictures, but are not read. No image at all is an error."""
        kinds: dict[str, list[str]] = {}
        for name in self._files:
            suffix = suffix_of(name.removesuffix(".gz"))
            if suffix not in suffixes.IMAGES | _NO_PICTURES and ".checkpoint" not in suffix:
                kinds.setdefault(suffix, []).append(name)
        lines = [_unread(self.path / names[0], suffix) for suffix, names in kinds.items()][:10]
        if not self.index.names:
            start = f"{self.path} holds no images. Give the folder that has the image files."
            raise InputError("\n".join([start, *lines]))
        if lines:
            count = sum(map(len, kinds.values()))
            _log.warning("%d files are not read. %s", count, " ".join(lines))

    def at(self, name: str) -> str | None:
        """The file that is where the name says, but for its spelling; relative to the folder."""
        parent, _, file = name.rpartition("/")
        if os.path.isfile(self.path / name):
            return name
        beside = self._within(parent).find(file)
        return name.removesuffix(file) + self._within(parent).names[beside[0]] if beside else None

    def find(self, name: str) -> str | None:
        """`at`; or else the one image whose path ends as the name does."""
        if (found := self.at(name)) or not name or self.has_folder_of(name):
            return found
        if not (entries := self.index.find(name)):
            return None
        found = self.index.names[entries[0]]
        # DeepLabCut names every video's frames alike, so they are known only by their folder.
        frame = FRAME.fullmatch(name)
        whole = Path(os.path.abspath(self.path / found)).as_posix()
        return None if frame and not same_ending(frame[1], whole) else found

    def has_folder_of(self, name: str) -> bool:
        """Whether the name's own folder is here, with images. It then means no namesake."""
        parent = name.rpartition("/")[0]
        return bool(parent and ".." not in parent and self._within(parent).names)

    def locate(self, names: Iterable[str]) -> dict[str, str | None]:
        """`find` for each name. Two names that mean different images never get the same one."""
        found = {name: self.find(name) for name in dict.fromkeys(names)}
        for message in _rivalries(found).values():
            raise InputError(message)
        return found

    def _within(self, parent: str) -> NameIndex:
        if parent not in self._listings:
            names = os.listdir(self.path / parent) if os.path.isdir(self.path / parent) else []
            self._listings[parent] = NameIndex(sorted(filter(_is_image, names)))
        return self._listings[parent]


class Finder:
    """Finds the images of one annotation file. Those in its own ``folder`` win over namesakes."""

    def __init__(self, folder: Path, given: str | Path | None) -> None:
        self._own, self._given = ImageFolder(folder), ImageFolder(Path(given)) if given else None
        self._parts = Path(os.path.abspath(folder)).parts
        self._usual = [ImageFolder(x) for x in _usual_folders(folder) if x.is_dir()]

    def find_all(self, names: Iterable[str], far: bool = True) -> dict[str, Path | InputError]:
        """For each name, its file or why it has none. ``far`` looks through subfolders too."""
        found = {name: self._tried(name, False) for name in dict.fromkeys(names)}
        if far and not any(found.values()):  # A few matches far from the rest would be accidents.
            found = {name: self._tried(name, True) for name in found}
        files = {name: x for name, x in found.items() if isinstance(x, Path)}
        found |= {name: InputError(text) for name, text in _rivalries(files).items()}
        return {name: x or InputError(self._absent(name)) for name, x in found.items()}

    def _tried(self, name: str, below: bool) -> Path | InputError | None:
        try:
            return _file(self._own, self._own.find(name)) if below else self._nearby(name)
        except InputError as error:
            return error

    def _nearby(self, name: str) -> Path | None:
        parent, _, file = name.rpartition("/")
        own, given = self._own, self._given
        if found := own.at(name):
            return own.path / found
        # The name may lead here from a project's root, or from another machine.
        leads_here = bool(parent) and parent.rpartition("/")[2] == self._parts[-1]
        elsewhere = own.has_folder_of(name) or (given and given.has_folder_of(name))
        if (leads_here or not elsewhere) and (found := own.at(file)):
            return own.path / found
        for folder in filter(None, (*self._usual, given)):
            if found := folder.find(name):
                return folder.path / found
        return None

    def _absent(self, name: str) -> str:
        if frame := FRAME.fullmatch(name):
            video = frame[1].partition("/")[0]
            remedy = (
                f"Keep the file beside its frames, or give a folder named {video} with --images"
            )
        else:
            remedy = "Add it, or give its folder with --images"
        return f"the image {name} is not in {(self._given or self._own).path}. {remedy}."


def _usual_folders(folder: Path) -> list[Path]:
    """Where CVAT's, COCO's and YOLO's layouts keep the images of annotations in this folder."""
    parts = Path(os.path.abspath(folder)).parts
    usual = [folder / "images"]
    for depth, part in enumerate(parts[:-4:-1], 1):
        if part in ("annotations", "labels"):
            above = folder.joinpath(*[".."] * depth, "images", *parts[len(parts) - depth + 1 :])
            usual.append(Path(os.path.normpath(above)))
    return usual


def _file(folder: ImageFolder, found: str | None) -> Path | None:
    return folder.path / found if found else None


def _rivalries(found: Mapping[str, object]) -> dict[str, str]:
    """A message for each name whose file is also that of another image's name."""
    claims: dict[object, str] = {}
    messages: dict[str, str] = {}
    for name, file in found.items():
        rival = claims.setdefault(file, name)
        if file and rival != name and not same_ending(rival, name):
            text = f"{file} could be {rival} or {name}. Keep the images' folders."
            messages |= {rival: text, name: text}
    return messages


def _is_image(name: str) -> bool:
    plain = not (os.path.basename(name)[0] == "." or name.endswith(suffixes.START_PICTURE))
    return plain and suffix_of(name) in suffixes.IMAGES


def _has_labels_drawn_on(folder: str) -> bool:
    """DeepLabCut's check_labels writes such a copy of each folder of frames."""
    drawn = folder.endswith("_labeled") and os.path.isdir(folder.removesuffix("_labeled"))
    if drawn := drawn and "labeled-data" in Path(folder).absolute().parts:
        _log.info("%s has the labels drawn on its frames, and is passed over.", folder)
    return drawn


def _unread(path: Path, suffix: str) -> str:
    if suffix in suffixes.VIDEOS:
        return f"{path} is a video: give that file itself as --images."
    unknown = ("of an unknown kind", "If it is a picture, save it as PNG or TIFF.")
    return suffixes.not_read(path, *suffixes.OTHER_IMAGES.get(suffix, unknown))
