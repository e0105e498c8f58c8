"""Scoring detections, and showing the result. Modules load on first use, so drawing needs no torch."""

from typing import TYPE_CHECKING

from fsodcg.lazy import exports

if TYPE_CHECKING:
    from fsodcg.evaluation.precision import Scores, score_detections

__all__ = ["Scores", "score_detections"]
__getattr__ = exports(__name__, Scores="precision", score_detections="precision")
