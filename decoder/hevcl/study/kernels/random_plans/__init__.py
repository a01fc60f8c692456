"""Seeded picture plans that keep the parser's rules, but take extreme values far more often than a stream."""
