"""The terms of a force field, in the forms in which the back ends evaluate them."""
