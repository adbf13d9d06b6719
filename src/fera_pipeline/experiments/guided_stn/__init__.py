"""Luna-Jiménez et al.'s guided spatial transformers."""
