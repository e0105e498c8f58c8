"""Frozen networks that turn an image into regions."""

from fsodcg.extractors.colour_blobs import ColourBlobs
from fsodcg.extractors.extractor import Block, Extractor
from fsodcg.extractors.faster_rcnn import FasterRCNN
from fsodcg.extractors.hub_detector import HubDetector
from fsodcg.extractors.named import detector_named
from fsodcg.extractors.open_rcnn import OpenFasterRCNN
from fsodcg.extractors.owl_dino import OwlDino
from fsodcg.extractors.predictor import Predictor
from fsodcg.extractors.torchvision_detector import TorchvisionDetector, TorchvisionModel

__all__ = [
    "Block",
    "ColourBlobs",
    "Extractor",
    "FasterRCNN",
    "HubDetector",
    "OpenFasterRCNN",
    "OwlDino",
    "Predictor",
    "TorchvisionDetector",
    "TorchvisionModel",
    "detector_named",
]
