"""What `goosepen goose` does while no pen is running, and so the monitor need not load.

keeping      offering to keep what was changed in Goose's settings
editing      making such a change in the user's own file
"""
