"""The version of mdflow.

A store records it with each device that wrote to it, so raise it whenever a change rounds results differently.
"""

VERSION = "0.4.0"
