"""One module for each family of commands. `cli_front.main` imports only the one that runs."""
