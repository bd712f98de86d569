"""A sweep, from its spec to its confirmed front. Nothing here imports torch.

spec -> plan -> searcher -> Tune trial -> coordinator -> finals -> front.json
"""
