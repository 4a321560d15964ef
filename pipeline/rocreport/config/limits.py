"""Size limits of a config. Each is far above real use, so exceeding one indicates a mistake."""

MAX_FILE_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000
"""Counted with every YAML alias expanded."""
MAX_EXTENDS_DEPTH = 10
MAX_DATASETS = 100
MAX_MODELS = 100
MAX_CLASSES = 100
MAX_SEGMENTATIONS = 100
MAX_BREAKS = 1_000
MAX_GATES = 1_000
MAX_BOOTSTRAP_REPLICATES = 100_000
MAX_MISTAKES = 100_000
