import json

import pytest
from PIL import Image


class Files:
    """Writes small data sets. Boxes are `(name, x1, y1, x2, y2)`."""

    def __init__(self, root):
        self.root = root

    def write(self, name, content, encoding="utf-8"):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        path.write_bytes(text.encode(encoding))
        return path

    def image(self, name, size=(200, 100), orientation=1):
        path = self.write(name, "")
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.new("RGB", size, "teal").save(path, exif=exif)
        return path

    def coco(self, name, images, size=(200, 100), **changes):
        names = sorted({box[0] for boxes in images.values() for box in boxes})
        content = {
            "images": [
                {"id": id, "file_name": file, "width": size[0], "height": size[1]} for id, file in enumerate(images)
            ],
            "annotations": [
                {"image_id": id, "category_id": names.index(label), "bbox": [x1, y1, x2 - x1, y2 - y1]}
                for id, boxes in enumerate(images.values())
                for label, x1, y1, x2, y2 in boxes
            ],
            "categories": [{"id": id, "name": label} for id, label in enumerate(names)],
        }
        return self.write(name, content | changes)

    def voc(self, name, boxes, filename="", size=(200, 100), extra="", encoding="utf-8"):
        objects = "".join(
            "<object><name>{}</name>{extra}<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
            "</bndbox></object>".format(*box, extra=extra)
            for box in boxes
        )
        head = f"<filename>{filename}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
        return self.write(name, f"<annotation>{head}{objects}</annotation>", encoding)

    def yolo(self, name, boxes, names, size=(200, 100)):
        width, height = size
        rows = (
            f"{names.index(label)} {(x1 + x2) / 2 / width:.6f} {(y1 + y2) / 2 / height:.6f} "
            f"{(x2 - x1) / width:.6f} {(y2 - y1) / height:.6f}\n"
            for label, x1, y1, x2, y2 in boxes
        )
        return self.write(name, "".join(rows))

    def labelme(self, name, boxes, **changes):
        shapes = [
            {"label": label, "shape_type": "rectangle", "points": [[x2, y1], [x1, y2]]}
            for label, x1, y1, x2, y2 in boxes
        ]
        return self.write(name, {"shapes": shapes} | changes)


@pytest.fixture(scope="session")
def new_files(tmp_path_factory):
    """Each call gives a folder deep enough that no reader looks into another test's."""
    return lambda: Files(tmp_path_factory.mktemp("set") / "a" / "b" / "c")


@pytest.fixture
def files(new_files):
    return new_files()


@pytest.fixture(scope="session")
def rows():
    """A data set's boxes as `Files` takes them."""
    return lambda dataset: [
        (label, *box) for s in dataset.samples for label, box in zip(s.labels, s.boxes.tolist(), strict=True)
    ]
