"""What a file's suffix says that it is, and the way out for the kinds that are not read."""

IMAGES = frozenset(
    {".bmp", ".gif", ".jp2", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
    | {".jfif", ".jpe", ".jpeg", ".jpg"}
)
VIDEOS = frozenset(
    {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".webm", ".wmv"}
)
ANNOTATIONS = frozenset({".asf", ".csv", ".json", ".ljson", ".pts", ".tps", ".txt", ".xml"})
START_PICTURE = ".start.png"

_AS_IMAGES = "Export the pictures as PNG or TIFF."
_AS_TABLE = "Save its points as CSV, with the columns image, x0, y0, x1, y1 and so on."
_IMAGES = {
    ".dcm .dicom .ima": ("DICOM", "Convert it to 16-bit PNG, with dcm2pnm or pydicom."),
    ".heic .heif .avif": ("HEIF", "Export the photographs as JPEG."),
    ".arw .cr2 .cr3 .dng .nef .orf .raf .raw .rw2": ("a camera's raw image", _AS_IMAGES),
    ".czi .lif .lsm .nd2 .ndpi .svs": ("a microscope's own file", _AS_IMAGES),
    ".mha .nii .nrrd": ("a volume", "Export its slices as PNG or TIFF."),
    ".eps .jxl .pdf .psd .svg": ("not a plain picture", _AS_IMAGES),
}
_ANNOTATIONS = {
    ".ods .xls .xlsm .xlsx .numbers": ("a workbook", "Save the sheet as CSV."),
    ".h5 .hdf5": ("HDF5", "Give the CSV that DeepLabCut writes beside it, or export one."),
    ".slp": ("a SLEAP project", "Export it as COCO or CSV, with SLEAP or sleap-io."),
    ".nts .dta": ("NTS", "Use TPS, to and from which tpsUtil converts it."),
    ".fcsv": ("3D Slicer's markups", _AS_TABLE),
    ".roi": ("an ImageJ ROI", "Measure it with 'Display label' set, and save the results as CSV."),
    ".mat .npy .nwb .parquet .pickle .pkl .rda .rdata .rds": ("a binary data file", _AS_TABLE),
    ".7z .gz .tar .zip": ("an archive", "Unpack it."),
}
OTHER_IMAGES, OTHER_ANNOTATIONS = (
    {suffix: kind for suffixes, kind in table.items() for suffix in suffixes.split()}
    for table in (_IMAGES, _ANNOTATIONS)
)
KNOWN = IMAGES | VIDEOS | ANNOTATIONS | {*OTHER_IMAGES, *OTHER_ANNOTATIONS, ".aam", ".html", ".npz"}


def not_read(path: object, kind: str, remedy: str) -> str:
    """The message for a file of a kind that aamjax does not read."""
    return f"{path} is {kind}, which is not read. {remedy}"
