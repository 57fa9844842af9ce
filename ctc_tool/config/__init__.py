"""Run options, typed settings and parameter files."""
