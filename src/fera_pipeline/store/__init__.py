"""Cached crops, flow, guides and features for each clip, and the volumes that index them."""
