"""Slice data to picture plan: CABAC, the coding tree, residuals and motion."""
