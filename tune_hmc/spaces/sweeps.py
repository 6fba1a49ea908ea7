"""A model at one value of a factor is a variant, whose name says all that there is to know: `mbm[hidden_dim=8]`."""

import re
from typing import NamedTuple


class Point(NamedTuple):
    model: str
    factor: str
    value: str

    @property
    def name(self) -> str:
        return f"{self.model}[{self.factor}={self.value}]"


def point_of(name: str) -> Point | None:
    found = re.fullmatch(r"(.+)\[(\w+)=(.*)]", name)
    return Point(*found.groups()) if found else None


def unswept(name: str) -> str:
    return point.model if (point := point_of(name)) else name
