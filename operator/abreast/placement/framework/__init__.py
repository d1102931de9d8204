"""Builds the plugins and policies that the configuration selects."""
