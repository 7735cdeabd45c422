"""What the stages that learn have in common: model files, trees, windows, the training loop, tiled inference.

Only `training` and `inference` import torch.
"""
