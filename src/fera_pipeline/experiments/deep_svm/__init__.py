"""Ouellet's SVM on a frozen ImageNet network."""
