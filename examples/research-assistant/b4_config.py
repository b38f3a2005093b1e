from b4run import Config

config = Config(
    build={"targets": ["server"]},
    # What the agent remembers waits for `b4c memory approve`, since all users share it.
    memory={"writes": "candidate"},
    # Far below the default of 40,000, so that this small corpus has a document that is offloaded.
    tool_output={"offload_threshold_chars": 2_500, "no_offload_tools": ["task", "readSkill", "recall"]},
)
