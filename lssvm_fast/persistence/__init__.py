"""Model files: arrays and JSON in one .npz archive, as docs/model-format.md defines them."""
