import pytest

from aamjax import InputError
from aamjax.io.boxes import read_boxes

HEADER = "image,x_min,y_min,x_max,y_max\n"


def read(tmp_path, text):
    (tmp_path / "boxes.csv").write_bytes(text.encode())
    return read_boxes(tmp_path / "boxes.csv")


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a b.jpg,1.5,2,30,40\n",
        HEADER + "a b.jpg,30,40,1.5,2",
        "\ufeffImage;X_min;Y_min;X_max;Y_max\r\na b.jpg;1,5;2;30;40\r\n;;;;\r\n",
        "My boxes, batch 2\n\nimage\txmin\tymin\txmax\tymax\n\na b.jpg\t1.5\t2\t30\t40\n",
        "image, x, y, width, height\n a b.jpg , 1.5, 2, 28.5, 38\n",
        'y_max,note,x_max,y_min,x_min,image\n40,"so, so",30,2,1.5,"./a b.jpg"\n',
        "filename,left,top,width,height\na b.jpg,1.5,2,28.5,38\n",
    ],
    ids=["clean", "reversed", "spreadsheet", "title", "sizes", "reordered", "other names"],
)
def test_boxes_as_people_save_them(tmp_path, text):
    names, corners = read(tmp_path, text)
    assert (names, corners.tolist()) == (["a b.jpg"], [[1.5, 2, 30, 40]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg,1,2,30,40\n", "no header row"),
        (HEADER, "has no boxes"),
        (
            HEADER + "a.jpg,1,2,30,40\nb.jpg,1,2,3O,40\n",
            "line 3, column xmax: '3O' is not a number",
        ),
        (HEADER + "a.jpg,1,2,30\n", "line 2: the box is incomplete"),
        (HEADER + "a.jpg,0.1,0.2,0.8,0.9\n", "in pixels"),
        (HEADER + "a.jpg,1,5,2,5,30,40\n", "more cells than the header"),
        (HEADER + 'a.jpg,"1,234",2,30,40\n', "thousands or decimals"),
        (HEADER + ",1,2,30,40\n", "name is empty"),
    ],
)
def test_bad_boxes_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
