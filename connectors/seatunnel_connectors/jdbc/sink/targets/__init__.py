"""The tables that the sink writes: finding them, and making their columns fit the input."""
