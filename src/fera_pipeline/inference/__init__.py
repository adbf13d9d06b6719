"""Applying saved models to a lab's own videos: from files, from a camera, and exported."""
