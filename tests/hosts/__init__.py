"""The library does no harm to the process that it is loaded into."""
