"""Tests that need a real GPU, and are skipped without one."""
