"""Frozen networks that turn an image into regions."""

from fsodcg.extractors.colour_blobs import ColourBlobs
from fsodcg.extractors.extractor import Extractor
from fsodcg.extractors.predictor import Predictor

__all__ = ["ColourBlobs", "Extractor", "Predictor"]
