"""The [search] table."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from inverse_design.runtime.keys import Table, Whole, Word, key

Method = Literal["gradient", "evolution", "hybrid"]


class Search(Table):
    header: ClassVar = "[search]"

    method: Annotated[Method, Word] = key(
        "How the surrogate is searched. The solver polishes after each.", "hybrid"
    )
    seed: Annotated[Whole, Field(ge=0, lt=2**32)] = key(
        "On one machine, the same recipe and seed give the same design, byte for byte.", 0
    )
    starts: Annotated[Whole, Field(ge=16, le=4096)] = key(
        "Free form: the maps that a round optimises. Each 16 are one task, so with more than two "
        "cores or a cluster, more starts widen the search in the same time.",
        32,
    )
