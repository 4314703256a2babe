"""Frozen records that the layers hand to each other."""
