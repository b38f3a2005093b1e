from typing import Literal

from pydantic import BaseModel


class Context(BaseModel):
    """What a caller chooses for each run."""

    currency: Literal["EUR", "GBP", "USD"] = "EUR"
