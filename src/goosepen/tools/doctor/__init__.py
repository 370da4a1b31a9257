"""What this machine supports, and a live test of what a pen promises."""
