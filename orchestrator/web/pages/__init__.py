"""The routes for people. Every page works without its script."""
