"""The physics of mdflow: from a `System` and a batch of frames to energies, forces, virials and other sums.

Most subjects have two halves. A plan is made once on the host, with NumPy, and can be sent to any worker. A class then
loads that plan on a device and evaluates batch after batch. This second half is written once for both devices, in the
Array API of the namespace `xp` (NumPy or CuPy), and leaves tight loops and scattered sums to a back end.

Unless stated otherwise, positions have the shape (frame, atom, xyz) and boxes (frame, cell, xyz), both in nm. A box's
rows are its cell vectors, and it is lower triangular. Energies and virials are in kJ/mol.
"""
