"""Rows that are measured on a sandbox, from outside, through watches."""
