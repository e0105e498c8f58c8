"""Learners: what meta-training learns about learning from few shots."""

from fsodcg.meta.gradient import MAML, MetaSGD
from fsodcg.meta.learner import Learner
from fsodcg.meta.metadet import MetaDet
from fsodcg.meta.prior import PriorLearner
from fsodcg.meta.saving import load_learner
from fsodcg.meta.thesis import ThesisLearner

__all__ = ["MAML", "Learner", "MetaDet", "MetaSGD", "PriorLearner", "ThesisLearner", "load_learner"]
