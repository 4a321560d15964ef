"""Checks of the statistical promises on synthetic data whose truth is known.

Each module is one topic, and its `main()` prints the results. Modules whose names start with `_` are shared code.
"""
