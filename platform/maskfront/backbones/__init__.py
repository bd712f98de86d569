"""Checkpoints in, passes out.

`checkpoint`, `families`, `info` and `tokenizer` describe a model and load without torch.
`backbone.load_backbone` puts its weights on a device.
"""
