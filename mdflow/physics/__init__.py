"""From a `System` to sums. Code here is written once, on NumPy or CuPy arrays, and leaves tight loops to a back end."""
