"""The block models against plain loops over the stock classes of `transformers`."""
