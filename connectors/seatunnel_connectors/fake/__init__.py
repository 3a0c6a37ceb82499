"""FakeSource."""
