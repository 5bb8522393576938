"""`isthmus add`: writing a card from what an agent says about itself."""
