"""Turns a job description into a plan."""
