"""Small-cell suppression: hides the values of small groups, and of the groups that would reveal them."""

from rocreport.privacy.suppression import apply_privacy, hide_small_segments

__all__ = ["apply_privacy", "hide_small_segments"]
