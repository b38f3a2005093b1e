import os

from b4run import Config, Jwt

config = Config(
    auth=Jwt(secret=os.environ["JWT_SECRET"], audience="support-desk"),
    # A customer's memories reach nobody else, so they need no review.
    memory={"writes": "auto"},
)
