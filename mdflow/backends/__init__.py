"""The loops that arrays cannot express, for each kind of device."""
