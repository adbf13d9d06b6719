"""Decoding; face detection, tracking and cropping; the mesh and its measures; optical flow."""
