"""What a run produces: the result, its summary, and the schemas of its tables."""
