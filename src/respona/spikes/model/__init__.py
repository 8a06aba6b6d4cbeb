"""The likelihoods, and the priors on amplitudes, kernels and the baseline."""
