"""Building a linkage matrix, and using one."""
