"""The fit of the linear-nonlinear model, which is the baseline and gives each neuron its filter."""
