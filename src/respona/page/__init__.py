"""Figures and pages. A panel holds a figure's numbers, which Matplotlib and the report both draw."""
