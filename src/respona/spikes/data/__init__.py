"""A recording as users give it, checked: spikes, traces, events and the observed time."""
