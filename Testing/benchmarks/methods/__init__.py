"""The methods that peers.py compares. Each has train(cases, seconds) and predict(model, image)."""
