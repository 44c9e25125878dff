"""From what a person names or types to what the engine is asked, on the client."""
