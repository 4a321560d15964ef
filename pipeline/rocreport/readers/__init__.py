"""Read files, queries and frames into batches of columns in their source types. `parsing` interprets the values."""
