"""The one convex problem: its loss, its penalties, and the certificate that a matrix solves it."""
