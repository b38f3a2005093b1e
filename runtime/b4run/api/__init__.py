"""What apps declare: `Agent`, `Config` and the like. They import these names from `b4run` itself."""
