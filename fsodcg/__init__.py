"""Teach an object detector new classes from a few boxes, without changing what it already detects."""

from typing import TYPE_CHECKING

from fsodcg.errors import InputError
from fsodcg.lazy import exports

if TYPE_CHECKING:
    from fsodcg.detector import FewShotDetector
    from fsodcg.structures import Detections, Regions

__all__ = ["Detections", "FewShotDetector", "InputError", "Regions"]
__getattr__ = exports(__name__, FewShotDetector="detector", Detections="structures", Regions="structures")
