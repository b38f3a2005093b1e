"""The protocol of `threads.stream()` and `@langchain/react`: commands, and a thread's stream of events."""
