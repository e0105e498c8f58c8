"""How regions are labelled, fitted and scored."""

from fsodcg.methods.default import DefaultMethod
from fsodcg.methods.hda import HDA
from fsodcg.methods.method import Head, Method
from fsodcg.methods.tfa import TFA, TwoPhaseTFA

__all__ = ["HDA", "TFA", "DefaultMethod", "Head", "Method", "TwoPhaseTFA"]
