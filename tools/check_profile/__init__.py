"""Run the table of op tests in a runtime, and print what its profile gets wrong."""
