"""The contenders: how each is installed, what its project looks like, and how it is run."""
