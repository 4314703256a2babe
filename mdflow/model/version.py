"""The release. A store notes it with each device, so raise it whenever results come to be rounded differently."""

VERSION = "0.4.0"
