"""Everything that speaks to the outside, a folder each."""
