import base64
import contextlib
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fsodcg.data import from_memory, read_dataset, write_coco, write_yolo
from fsodcg.errors import InputError

CAT = ("cat", 50, 25, 150, 75)
NAMES = ["cat", "traffic light", "浣熊", "$5 [red]", "no", "007"]
seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)


@st.composite
def labelled_images(draw):
    size = draw(st.integers(10, 2000)), draw(st.integers(10, 300))
    xs, ys = (st.lists(st.integers(0, side), min_size=2, max_size=2, unique=True).map(sorted) for side in size)
    found = draw(st.lists(st.tuples(st.sampled_from(NAMES), xs, ys), max_size=5))
    return size, [(name, x1, y1, x2, y2) for name, (x1, x2), (y1, y2) in found]


@seeded
@given(labelled_images())
def test_every_format_gives_the_same_boxes(new_files, rows, example):
    (size, boxes), files = example, new_files()
    image = files.image("images/a.jpg", size)
    files.write("data.yaml", "names:\n" + "".join(f"  {index}: {name}\n" for index, name in enumerate(NAMES)))
    paths = [
        files.coco("coco.json", {"a.jpg": boxes}, size),
        files.voc("Annotations/a.xml", boxes, size=size),
        files.yolo("labels/a.txt", boxes, NAMES, size),
        files.labelme("images/a.json", boxes),
    ]
    in_memory = from_memory([(image, [box[1:] for box in boxes], [box[0] for box in boxes])])
    written = new_files().root
    write_coco(in_memory, written / "coco" / "out.json")
    write_yolo(in_memory, written / "yolo")
    for dataset in (in_memory, *map(read_dataset, [*paths, written / "coco", written / "yolo"])):
        assert rows(dataset) == boxes
        assert [sample.size for sample in dataset.samples] == [size]


@settings(seeded, max_examples=300)
@given(st.data())
def test_a_damaged_file_gives_sound_boxes_or_a_message(new_files, data):
    files = new_files()
    files.image("a.jpg")
    file = data.draw(
        st.sampled_from(
            [
                files.coco("coco.json", {"a.jpg": [CAT]}),
                files.voc("a.xml", [CAT]),
                files.yolo("a.txt", [CAT], ["cat"]),
                files.labelme("a.json", [CAT]),
            ]
        )
    )
    text = file.read_text()
    start = data.draw(st.integers(0, len(text)))
    junk = data.draw(st.sampled_from(["", "-", "NaN", "1e999", "null", "[]", "{}", '""', "9999", ",", "\0", "\n"]))
    file.write_text(text[:start] + junk + text[start + data.draw(st.integers(0, 4)) :])
    with contextlib.suppress(InputError):
        (sample,) = read_dataset(file).samples
        assert (sample.boxes[:, :2] < sample.boxes[:, 2:]).all()
        assert (sample.boxes > -0.1).all() and (sample.boxes < [200.1, 100.1] * 2).all()


def test_real_exports_give_their_expected_counts(shared):
    cases = [json.loads(file.read_text()) for file in (shared / "inputs").glob("*.expected.json")]
    assert cases
    for case in cases:
        dataset = read_dataset(shared / "inputs" / case["path"])
        labels = [label for sample in dataset.samples for label in sample.labels]
        assert len(dataset.samples) == case["images"]
        assert {name: labels.count(name) for name in labels} == case["classes"]
        assert dataset.problems, case["note"]


def test_coco_comes_through_as_written(files):
    files.image("a.jpg")
    annotations = [
        {"image_id": "07", "category_id": "90", "bbox": [0.37, 1.11, 199.64, 20.2], "area": 17.5, "iscrowd": 1},
        {"image_id": "07", "category_id": 90.0, "bbox": [], "segmentation": [[5, 6, 9, 6, 9, 8], [20, 30, 1, 7, 2, 9]]},
    ]
    images = [{"id": "07", "file_name": "a.jpg"}]
    categories = [{"id": 0, "name": "cat", "supercategory": "none"}, {"id": 90, "name": "cat", "supercategory": "pet"}]
    dataset = read_dataset(
        files.write("x.json", {"images": images, "annotations": annotations, "categories": categories})
    )
    (sample,) = dataset.samples
    assert (sample.id, dataset.categories, dataset.parents, dataset.problems) == ("07", {"cat": 90}, {"cat": "pet"}, [])
    assert sample.boxes.tolist() == [[0.37, 1.11, 0.37 + 199.64, 1.11 + 20.2], [1, 6, 20, 30]]
    assert (sample.areas.tolist(), sample.crowd.tolist()) == ([17.5, 19 * 24], [True, False])


def test_a_box_turned_in_cvat_is_enclosed(files):
    files.image("a.jpg")
    turned = {"image_id": 0, "category_id": 0, "bbox": [60, 40, 80, 20], "attributes": {"rotation": 90}}
    angle = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    for file in (
        files.coco("x.json", {"a.jpg": [CAT]}, annotations=[turned]),
        files.voc("a.xml", [("cat", 60, 40, 140, 60)], extra=angle),
    ):
        assert np.allclose(read_dataset(file).samples[0].boxes, [[90, 10, 110, 90]])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"categories": [{"id": 1, "name": "cat"}]}, "annotation 1: category_id 0"),
        ({"categories": [{"id": 0, "name": "cat"}, {"id": 0, "name": "dog"}]}, "cat and dog have the same id"),
        ({"annotations": [{"image_id": 0, "category_id": 0, "bbox": [1, 2, 3]}]}, "annotation 1: not valid COCO"),
        ({"annotations": [{"image_id": 0, "category_id": 0, "bbox": [0.1, 0.1, 0.5, 0.5]}]}, "fractions"),
        ({"annotations": [{"image_id": 0, "category_id": 0, "bbox": [120, 50, 190, 90]}]}, "far outside"),
    ],
)
def test_ambiguous_coco_is_refused(files, changes, cause):
    files.image("a.jpg")
    with pytest.raises(InputError, match=cause):
        read_dataset(files.coco("x.json", {"a.jpg": [CAT]}, **changes))


def test_deep_nesting_is_refused(files):
    with pytest.raises(InputError, match="nested too deeply"):
        read_dataset(files.write("x.json", '{"images": ' + "[" * 100_000))


def test_voc_parts_are_not_objects_and_difficult_is_crowd(files, rows):
    files.image("a.jpg")
    part = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></part>"
    dataset = read_dataset(
        files.voc("a.xml", [("cat", "50,0", 25, 150.0, 75)], extra=f"<difficult>1</difficult>{part}")
    )
    assert (rows(dataset), dataset.counts()) == ([CAT], {})


def test_voc_polygons_become_boxes(files, rows):
    files.image("a.jpg")
    points = "<x1>50</x1><y1>30</y1><x2>150</x2><y2>25</y2><x3>60</x3><y3>75</y3>"
    file = files.write(
        "a.xml", f"<annotation><object><name>cat</name><polygon>{points}</polygon></object></annotation>"
    )
    assert rows(read_dataset(file)) == [CAT]


def test_xml_entities_are_not_expanded(files):
    files.image("a.jpg")
    file = files.voc("a.xml", [("&x;", *CAT[1:])])
    file.write_text('<!DOCTYPE annotation [<!ENTITY x "cat">]>' + file.read_text())
    with pytest.raises(InputError, match="EntitiesForbidden"):
        read_dataset(file)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_unicode_encodings(files, encoding):
    files.image("a.jpg")
    assert read_dataset(files.voc("a.xml", [("浣熊", *CAT[1:])], encoding=encoding)).counts() == {"浣熊": 1}


def test_another_encoding_matters_only_in_a_class_name(files, rows):
    files.image("a.jpg")
    assert rows(read_dataset(files.voc("a.xml", [CAT], "图片.jpg", encoding="gbk"))) == [CAT]
    with pytest.raises(InputError, match="UTF-8"):
        read_dataset(files.voc("a.xml", [("浣熊", *CAT[1:])], encoding="gbk"))


@pytest.mark.parametrize(
    "row",
    [
        "0.0\t0.5\t0.5\t5e-1\t.5\r\n\r\n",
        "0 0,5 0,5 0,5 0,5",
        "0;0,5;0,5;0,5;0,5",
        "0,0.5,0.5,0.5,0.5",
        "0 0.5 0.5 0.5 0.5 0.93",
        "0 0.5 0.5 0.5 0.5 17",
        "0 0.25 0.3 0.75 0.25 0.6 0.75",
        "0 0.25 0.25 0.75 0.25 0.75 0.75 0.25 0.75 3",
        "0 0.5 0.5 0.5 0.5 0.4 0.4 2 0 0 0",
    ],
)
def test_yolo_rows(files, rows, row):
    files.image("a.jpg")
    files.write("classes.txt", "cat")
    assert rows(read_dataset(files.write("a.txt", row))) == [CAT]


@pytest.mark.parametrize(
    ("row", "cause"),
    [("0 100 50 20 20", "100 is a pixel value"), ("1 .5 .5 .5 .5", "class 1"), ("0 .5 .5 .5", "not valid YOLO")],
)
def test_ambiguous_yolo_is_refused(files, row, cause):
    files.image("a.jpg")
    files.write("classes.txt", "cat")
    with pytest.raises(InputError, match=f"a.txt, line 2: {cause}"):
        read_dataset(files.write("a.txt", f"0 .5 .5 .5 .5\n{row}"))


@pytest.mark.parametrize(
    ("name", "text", "label"),
    [
        ("data.yaml", "nc: 2\nnames: [dog, cat]", "cat"),
        ("pets.yml", "names:\n  1: cat\n  0: dog", "cat"),
        ("obj.names", "dog\r\ncat \r\n\r\n", "cat"),
        ("labels/train/classes.txt", "0: dog\n1: cat", "cat"),
        ("labels/train/_darknet.labels", "dog\n1 cat", "1 cat"),
        ("notes.txt", "dog\ncat", "1"),
    ],
)
def test_yolo_names(files, name, text, label):
    files.image("images/train/a.jpg")
    files.write("labels/train/a.txt", "1 .5 .5 .5 .5")
    files.write(name, text)
    for path in (files.root, files.root / "labels/train"):
        assert read_dataset(path).counts() == {label: 1}


def test_labelme_shapes_and_embedded_image(files, new_files, rows):
    shapes = [
        {"label": "a", "shape_type": "circle", "points": [[50, 50], [53, 54]]},
        {"label": "b", "shape_type": "rectangle", "points": [[1, 2], [9, 2], [9, 8], [1, 8]]},
        {"label": "c", "points": [[10, 20], [30, 5], [15, 40]]},
        {"label": "d", "shape_type": "line", "points": [[1, 2], [30, 40]]},
    ]
    data = base64.b64encode(new_files().image("x.png").read_bytes()).decode()
    dataset = read_dataset(files.write("a.json", {"shapes": shapes, "imagePath": "..\\gone.png", "imageData": data}))
    assert rows(dataset) == [("a", 45, 45, 55, 55), ("b", 1, 2, 9, 8), ("c", 10, 5, 30, 40)]
    assert dataset.samples[0].image.size == (200, 100)
    assert "shape 4" in dataset.problems[0]


def test_names_from_further_off_are_pointed_out(files):
    files.image("pets/a.jpg")
    names = files.write("classes.txt", "traffic\N{NO-BREAK SPACE}light")
    dataset = read_dataset(files.write("pets/a.txt", "0 .5 .5 .5 .5"))
    assert dataset.categories == {"traffic light": 0}
    assert str(names) in dataset.problems[0]
