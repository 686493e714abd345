"""Registered claims: their specification, execution, verdicts and stored evidence."""
