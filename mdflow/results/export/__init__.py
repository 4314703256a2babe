"""The export of one variable of a store as a CSV or XVG table."""
