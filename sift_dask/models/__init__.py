"""The autoencoders and their training loop."""
