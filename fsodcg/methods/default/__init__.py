"""The default method: one sigmoid a class, fitted on partly labelled images.

Shapes: S records of R rows with D features; C classes.
"""

from fsodcg.methods.default.head import SigmoidHead
from fsodcg.methods.default.method import DefaultMethod
from fsodcg.methods.default.prior import Prior

__all__ = ["DefaultMethod", "Prior", "SigmoidHead"]
