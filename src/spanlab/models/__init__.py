"""Networks, which map a batch of tensors to logits.

Attribute names are keys in saved weights: rename one with `set_stored_names`. Optimizer state depends on their order.
"""
