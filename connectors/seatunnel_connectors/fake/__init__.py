"""The FakeSource connector, which makes up rows."""
