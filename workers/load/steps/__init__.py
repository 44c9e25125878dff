"""The steps that users take under load. Each is prepared once, and then run by every user."""
