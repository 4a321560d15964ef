"""Speed against other libraries, and simulations of the statistics."""
