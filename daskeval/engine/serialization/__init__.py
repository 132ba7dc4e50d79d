"""Pickling and hashing of the user's code. Runs on the client and on workers."""
