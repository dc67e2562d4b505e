"""All the distances of an input: their source, and passes over them."""
