"""Policies: their networks, the features that those read, and their plans."""

from mlinline.model import objective as objectives
from mlinline.model.features import ALL_FEATURES, FEATURES
from mlinline.model.network import SCORE_UNIT, Network
from mlinline.model.objective import Objective
from mlinline.model.plan import Place, Plan
from mlinline.model.policy import POLICY_FILE, Policy, shipped
