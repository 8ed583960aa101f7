"""Features of a pretrained network, beside the classic ones. Only `network` imports torch."""
