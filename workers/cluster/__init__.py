"""Loads on a Ray cluster. Only `joining` imports Ray, and only when such a load begins."""
