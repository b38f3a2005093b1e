"""Rules over the whole app. A rule that one file can answer lives in `analysis`, where it is cached."""
