"""The user's secrets for extensions: in the OS keyring, or in a file where there is none."""
