"""The commands on stored runs: findings, history, prune and report."""
