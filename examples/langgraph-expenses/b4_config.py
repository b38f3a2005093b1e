from b4run import Config

config = Config(
    graph_ids={"expenses": "/expenses#graph"},
    background={},
)
