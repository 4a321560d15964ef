"""Why, where and early: feature drift, attribution, weak slices, and estimates for unlabelled rows.

Import each module lazily, so that a run loads only the methods that it uses.
"""
