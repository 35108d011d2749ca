"""The word rule and the counting kernel."""
