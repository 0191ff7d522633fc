"""Offering a source to other programs: over the hosted service's protocol, and over MCP."""
