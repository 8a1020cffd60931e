"""The training stages: trace, warm start and counterfactual training."""
