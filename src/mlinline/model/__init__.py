"""Policies, the features that they read, and their plans."""

from mlinline.model import plan as plans
from mlinline.model.features import ALL_FEATURES, FEATURES
from mlinline.model.plan import Plan
from mlinline.model.policy import POLICY_FILE, SCORE_UNIT, Policy
