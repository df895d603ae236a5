"""What tools/package has built."""
