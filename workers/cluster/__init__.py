"""Loads on a Ray cluster. Ray is imported only when such a load begins."""
