"""Speed, as ratios against baselines that are measured in the same run. See docs/reference/performance.md."""
