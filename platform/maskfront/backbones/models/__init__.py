"""The networks. Each maps a `Batch` to the input of its `head`."""
