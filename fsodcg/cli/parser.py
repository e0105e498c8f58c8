"""The arguments of every command."""

import argparse
from pathlib import Path
from typing import NoReturn

from fsodcg.errors import InputError

STAGES = {
    "fit": "pretrain or meta-train, through LightningCLI",
    "validate": "validate a stage's checkpoint, through LightningCLI",
    "test": "teach and score at each K and seed, through LightningCLI",
}
_DATA = "a COCO, VOC, YOLO or LabelMe file or folder"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fsodcg", description="Teach an object detector new classes from a few boxes.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: str, summary: str, model: bool = False) -> argparse.ArgumentParser:
        added = commands.add_parser(run.split(".")[1], help=summary, description=summary.capitalize() + ".")
        added.set_defaults(run=run)
        if model:
            added.add_argument("model", type=Path, metavar="MODEL")
        return added

    demo = command("demo.demo", "teach and detect on a photo of coins")
    demo.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR")
    _add_networks(demo)

    check = command("check.check", "show what is understood of a data set")
    _add_data(check, "data")
    _add_json(check)
    check.add_argument("--out", type=Path, metavar="DIR", help="draw the boxes into this folder")

    _add_teaching(command("teach.teach", "teach classes from labelled images"))

    detect = command("detect.detect", "find objects in images and videos", model=True)
    detect.add_argument(
        "inputs", type=Path, nargs="+", metavar="IMAGE_OR_DIR", help="images, videos or folders of images"
    )
    detect.add_argument("--out", type=Path, required=True, metavar="DIR")
    detect.add_argument("--threshold", type=_share, metavar="T", help="the lowest score to keep, for all classes")
    detect.add_argument("--labels", choices=["coco", "yolo"], help="also write what is drawn as labels, to correct")
    detect.add_argument("--every", type=_count, default=1, metavar="N", help="take every Nth frame of a video")
    detect.add_argument("--no-pictures", dest="pictures", action="store_false", help="draw nothing")
    _add_networks(detect)

    evaluate = command("evaluate.evaluate", "score a model on labelled images", model=True)
    _add_data(evaluate, "data")
    evaluate.add_argument("--out", type=Path, required=True, metavar="DIR")
    _add_networks(evaluate)

    _add_json(command("show.info", "list a model's classes, shots and extractor", model=True))

    forget = command("models.forget", "remove taught classes and their stored features", model=True)
    forget.add_argument("classes", nargs="+", metavar="CLASS")
    forget.add_argument("--out", type=Path, required=True, metavar="NEW")
    _add_networks(forget)

    export = command("models.export", "write one ONNX graph from pixels to detections", model=True)
    export.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    export.add_argument("--threshold", type=_share, metavar="T", help="the lowest score to keep, for all classes")
    _add_networks(export)

    command("show.cache", "show the size of the region cache").add_argument(
        "--clear", action="store_true", help="empty it"
    )

    table = command("show.table", "summarise the results.csv of `fsodcg test` over seeds and data sets")
    table.add_argument("results", type=Path, metavar="RESULTS.csv")

    for name, summary in STAGES.items():
        commands.add_parser(name, help=summary)
    return parser


def _add_teaching(teach: argparse.ArgumentParser) -> None:
    teach.add_argument("data", type=Path, nargs="?", metavar="SHOTS", help=_DATA)
    teach.add_argument("--images", type=Path, metavar="DIR", help="the images' folder, if they are not found")
    teach.add_argument("--out", type=Path, required=True, metavar="MODEL")
    teach.add_argument("--shots", type=_count, metavar="K", help="use only K boxes of each class")
    teach.add_argument("--seed", type=int, default=0, metavar="S", help="chooses those K boxes")
    teach.add_argument("--complete", action="store_true", help="every object of these classes is labelled")
    teach.add_argument("--prior", default="default", metavar="CHECKPOINT", help="a meta-trained prior, or `none`")

    grow = teach.add_argument_group("growing a model")
    grow.add_argument("--model", type=Path, metavar="OLD", help="add to this model; its images are not needed")
    grow.add_argument("--refit", action="store_true", help="fit all classes again, on all shots")
    grow.add_argument("--parent", metavar="NAME", help="the classes are kinds of this base or taught class")
    grow.add_argument("--false", type=Path, metavar="DATA", help="boxes that are not of the class that labels them")
    grow.add_argument(
        "--not", dest="absent", nargs="+", action="append", default=[], metavar=("CLASS", "IMAGE"),
        help="images, or folders of them, with nothing of this class",
    )  # fmt: skip

    new = teach.add_argument_group("a new model")
    new.add_argument("--preset", choices=["fast", "default", "accurate"], help="trade speed for accuracy")
    new.add_argument("--classes", nargs="*", metavar="NAME", help="the base classes, in place of COCO's 80")
    new.add_argument("--base", metavar="NAME_OR_FOLDER", help="keep this detector's output as the base detections")
    new.add_argument("--one-network", action="store_true", help="learn on the regions of --base: faster, less accurate")
    _add_networks(teach)


def _add_data(parser: argparse.ArgumentParser, name: str) -> None:
    parser.add_argument(name, type=Path, metavar="DATA", help=_DATA)
    parser.add_argument("--images", type=Path, metavar="DIR", help="the images' folder, if they are not found")


def _add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", dest="as_json", action="store_true", help="print JSON")


def _add_networks(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("networks")
    group.add_argument("--device", help="cpu, cuda, cuda:1...; by default a GPU if there is one")
    group.add_argument("--precision", choices=["auto", "float32", "bfloat16", "float16", "int8"])
    group.add_argument("--owlvit", metavar="DIR", help="a folder with OWL-ViT's weights, in place of the hub")
    group.add_argument("--dinov2", metavar="DIR", help="a folder with DINOv2's weights, in place of the hub")
    group.add_argument("--extractor", metavar="CLASS_PATH", help="your own extractor, as module.Class")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def _share(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1")
