"""The config section that maps each column role to a column name."""

from typing import Annotated

from pydantic import Field

from rocreport.config.base import ConfigModel, Name, Names, optional_field

MAX_GRADES = 100


class Columns(ConfigModel):
    """The column name for each role."""

    label: Name | None = optional_field("The true outcome. `null` for data that has no labels yet.")
    score: Names = optional_field("The score column, or one for each model. The first is the champion.", ())
    class_scores: dict[Name, Name] = optional_field(
        "Multiclass, instead of `score`: each class and its score column.", dict
    )
    id: Name | None = optional_field("Identifies a row. It must be unique, and late labels are joined on it.")
    time: Name | None = optional_field("When the row was scored.")
    weight: Name | None = optional_field("A sampling weight.")
    count: Name | None = optional_field("How many identical rows the row stands for.")
    fold: Name | None = optional_field("The row's cross-validation fold.")
    cluster: Name | None = optional_field("The independent unit, such as the customer, if it can have several rows.")
    grade: Name | None = optional_field("The row's rating grade.")
    prediction: Name | None = optional_field("The champion's logged decision, which replaces its threshold.")
    flagged_values: Names = optional_field("The values of `prediction` that mean flagged.", ())
    score_order: Annotated[Names, Field(max_length=MAX_GRADES)] = optional_field(
        "The text grades that the score columns hold, from the lowest score to the highest.", ()
    )

    @property
    def scores(self) -> tuple[str, ...]:
        """The score columns: one for each model, or one for each class."""
        return self.score or tuple(self.class_scores.values())

    def list_roles(self) -> list[tuple[str, str]]:
        """Return the role and the name of each column that is set. Class scores have the role `score`."""
        single_columns = [
            (role, name) for role in type(self).model_fields if isinstance(name := getattr(self, role), str)
        ]
        return [*(("score", name) for name in self.scores), *single_columns]
