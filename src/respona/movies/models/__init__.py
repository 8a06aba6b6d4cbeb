"""The linear-nonlinear model, the subunit core and its readout, and the network that users get."""
