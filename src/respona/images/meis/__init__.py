"""Most exciting inputs, and the controls that go with them."""
