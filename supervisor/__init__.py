"""The job table, worker lifecycle, event routing, secrets and report store."""
