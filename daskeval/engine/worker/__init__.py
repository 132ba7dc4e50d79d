"""Code that runs inside a task: on a worker, in a thread of the client, or in a timeout child."""
