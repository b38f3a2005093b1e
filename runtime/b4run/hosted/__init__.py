"""What runs inside LangGraph's own server, which brings the threads, the store and the sign-in."""
