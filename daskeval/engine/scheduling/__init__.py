"""Which work item runs next, and in what batch. Runs on the client."""
