"""The networks: a core that all neurons share, and a readout for each."""
