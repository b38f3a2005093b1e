"""`b4c inspect`: a workbench in the browser. It is never part of a bundle."""
