"""Finding a suspect, and keeping it frozen for as long as it takes."""
