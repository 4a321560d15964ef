"""What runs keep on disk: the output directory and the history."""
