"""Proofreading in a browser: the report's page with editing, served on the loopback interface."""
