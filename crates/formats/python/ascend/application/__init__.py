"""What a running component is given."""
