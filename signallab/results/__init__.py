"""What the engine measures and stores."""
