"""The `pilot` layout: plans, manifests, checkpoints and evaluations around the rollouts."""
