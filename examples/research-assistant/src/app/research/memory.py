from b4run import Memory
from pydantic import BaseModel, Field


class Preference(BaseModel):
    topic: str = Field(description="What the preference is about, such as length or audience.")
    value: str


memory = Memory(kind="semantic", scope=["workspace", "route"], schema=Preference, identity=["topic"])
