"""Policies, the features that they read, and the stages that they are made for."""

from mlinline.model.features import ALL_FEATURES, FEATURES
from mlinline.model.policy import POLICY_FILE, SCORE_UNIT, Policy
from mlinline.model.stage import Stage
