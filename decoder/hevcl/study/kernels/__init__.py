"""Holds each kernel against the reference, on a stream's plans or on random ones, and times it."""
