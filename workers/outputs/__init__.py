"""The worker that sends a run's results on, so that neither shards nor the supervisor wait."""
