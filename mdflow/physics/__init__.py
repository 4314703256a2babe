"""From a `System` to sums.

What is planned once, on the host, uses NumPy. What runs for each batch is written once, in the Array API of the
namespace `xp`, and leaves tight loops and scattered sums to a back end.
"""
