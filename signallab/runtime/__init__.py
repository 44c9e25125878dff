"""What every process of ours needs to run: tasks, threads, imports and the clock."""
