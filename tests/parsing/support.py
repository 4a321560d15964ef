def make_scored_rows(scores, **other_columns):
    return {"y": [1] * len(scores), "p": scores, **other_columns}
