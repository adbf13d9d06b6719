"""The ranking of pretrained backbones."""
