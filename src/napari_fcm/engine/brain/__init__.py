"""From an MR scan of a head to its tissues: the brain mask, the tissues' names, and checks on both."""
