"""The one denoising loop (`decode`), and the batcher (`engine`) that drives many of them at once.

A decode never touches the model. It yields a `Query`, which names the passes that it depends on and the rows
to read, and waits. The batcher answers from the memo or runs those passes, packed with everyone else's.
"""
