from b4run import Memory
from pydantic import BaseModel


class Preference(BaseModel):
    topic: str
    value: str


# `user` is whoever signed in. A new preference replaces the earlier one on its topic.
memory = Memory(kind="semantic", scope=["user"], schema=Preference, identity=["topic"])
