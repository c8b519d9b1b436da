"""The CI gate: judges a run against what its scenario expects."""
