"""Starting a load's shards and merging what they report."""
