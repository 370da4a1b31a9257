"""What the user runs on purpose, from outside any pen."""
