"""A trained model in use: loading it, answering with it and adding tracks to it."""
