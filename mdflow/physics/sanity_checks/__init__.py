"""Tests of whether a frame belongs to its topology and to its box."""
