"""The `as_of` block: the cutoff in force, what it records, and what it refuses."""
