"""Runs that span several real daemons, and mocks of the nodes that misbehave."""
