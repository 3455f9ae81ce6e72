"""The process in which Dripstone reads and runs Python components."""
