"""The comparison of a store with the energies that the engine wrote: an .edr, an mdout or NAMD's log."""
