"""Picture order, reference sets, scheduling and frames."""
