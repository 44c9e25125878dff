"""What flags and the environment set for a whole engine or front."""
