"""A bundle in words, and as a page. Neither shows a credential's value."""
