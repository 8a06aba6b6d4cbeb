"""The figures and the report of a spike fit."""
