"""The server that b4c emits, side by side with a hand-written one and `langgraph dev`."""
