"""Readers. An engine's quirks and units end here."""
