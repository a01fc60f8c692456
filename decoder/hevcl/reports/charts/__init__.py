"""The charts of the reports. Their size does not grow with the length of a run."""
