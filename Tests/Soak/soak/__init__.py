"""Many clients against one daemon while things go wrong. docs/testing.md says what is judged."""
