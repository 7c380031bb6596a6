"""One animal in a picture of 120 by 80, as several tools save it."""

import numpy as np

NAMES = ("nose", "ear", "hip", "tail")
SHAPE = np.array([[11.0, 22], [93, 26], [84, 61], [25, 57]])


def cells(shape=SHAPE):
    return ",".join(f"{x:g}" for x in shape.ravel())


def table(*images, shape=SHAPE):
    return "image,x0,y0,x1,y1,x2,y2,x3,y3\n" + "".join(f"{x},{cells(shape)}\n" for x in images)


def tps(*endings, shape=SHAPE):
    points = "".join(f"{x:g} {79 - y:g}\n" for x, y in shape)
    return "".join(f"LM={len(shape)}\n{points}{ending}\n" for ending in endings)


def deeplabcut(*images, names=NAMES, shape=SHAPE):
    parts = ",".join(name for name in names for _ in "xy")
    head = f"scorer{',me' * 8}\nbodyparts,{parts}\ncoords{',x,y' * 4}\n"
    return head + "".join(f"{image},{cells(shape)}\n" for image in images)


def coco(*changes, size=(120, 80), categories=("fish",), names=NAMES):
    """An annotation, of an image of its own, for each dictionary of changes."""
    points = np.c_[SHAPE, [2] * 4].ravel().tolist()
    entry = {"category_id": 1, "keypoints": points, "bbox": [5, 15, 90, 50]}
    return {
        "images": [
            {"id": 70 + n, "file_name": f"{'abc'[n]}.png", "width": size[0], "height": size[1]}
            for n in range(len(changes))
        ],
        "annotations": [
            {"id": 9 + n, "image_id": 70 + n} | entry | x for n, x in enumerate(changes)
        ],
        "categories": [
            {"id": n, "name": name, "keypoints": list(names), "skeleton": [[1, 2]]}
            for n, name in enumerate(categories, 1)
        ],
    }


def labelme(image, *shapes):
    """Each shape is a label, its points and its group."""
    kinds = {1: "point", 2: "rectangle"}
    drawn = [
        {"label": x, "points": p, "group_id": group, "shape_type": kinds.get(len(p), "polygon")}
        for x, p, group in shapes
    ]
    return {"imagePath": image, "imageWidth": 120, "imageHeight": 80, "shapes": drawn}


def clicks(names=NAMES, shape=SHAPE, group=None):
    return [(name, [point], group) for name, point in zip(names, shape.tolist(), strict=False)]
