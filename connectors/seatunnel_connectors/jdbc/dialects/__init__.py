"""What differs between databases, in a package for each."""
