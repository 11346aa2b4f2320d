"""Passes over the Paddle program. pipeline.py lists them."""
