"""Atomic writes, output checks, directory locks, versioned manifests and the user cache directory."""
