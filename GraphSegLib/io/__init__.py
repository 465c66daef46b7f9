"""File codecs, one for each format. They know no dataset, model or result."""
