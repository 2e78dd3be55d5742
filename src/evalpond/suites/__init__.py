"""Suite and project files."""
