"""Tests of `hangtrace export`."""
