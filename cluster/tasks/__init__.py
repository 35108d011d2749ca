"""What RQ calls, and the task functions of a count."""
