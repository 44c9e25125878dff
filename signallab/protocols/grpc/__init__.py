"""gRPC: its node and single call, and the types that a user gives in a file."""
