"""The plots of a store, and the HTML report that collects them."""
