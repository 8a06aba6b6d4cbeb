"""Scores of predictions against repeated trials. Missing responses are NaN, and so is any undefined score."""
