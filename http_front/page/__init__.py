"""The page for people: its files, its sign-in, and reports as HTML."""
