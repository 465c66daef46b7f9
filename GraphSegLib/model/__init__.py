"""A trained model of either method, its card and its .gsm file."""
