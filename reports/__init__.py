"""Renderers of stored runs: terminal text, HTML, Markdown and JUnit XML."""
