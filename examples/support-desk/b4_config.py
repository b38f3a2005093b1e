import os

from b4run import Config, Jwt

url = os.environ.get("APPROVALS_URL")

config = Config(
    auth=Jwt(secret=os.environ["JWT_SECRET"], audience="support-desk"),
    # A customer's memories reach nobody else, so they need no review.
    memory={"writes": "auto"},
    limits={"daily_cost_usd": 2},  # for each customer
    # Tells the managers' system that a refund waits.
    webhooks=[{"url": url, "secret": os.environ["WEBHOOK_SECRET"], "events": ["run.paused"]}] if url else [],
)
