"""Rows to the threshold table of each group. Ties, weights and direction are handled here, and only here."""

from rocreport.ranking.grouping import Grouping, build_groupings
from rocreport.ranking.score_index import ScoreIndex
from rocreport.ranking.score_spec import ScoreSpec, build_score_specs

__all__ = ["Grouping", "ScoreIndex", "ScoreSpec", "build_groupings", "build_score_specs"]
